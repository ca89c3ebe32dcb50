-- Totals for every group take the place of score bins for cells.
DROP TABLE score_bins;
DELETE FROM settings WHERE purpose = 'auditing';

-- Sums that add up over windows. `state_` lists run TN, FP, FN, TP, then unlabelled rows with decision 0 and 1.
-- `_sums` lists hold the sums of w x, w² x and w² x². `bin_` lists have one entry for each score bin, over labelled
-- rows, except `bin_all_weight`. With raw scores, a bin's score is everyone's outcome rate at a row's score.
CREATE TABLE group_totals (
    monitor VARCHAR, model_version VARCHAR, window_start TIMESTAMP, attributes VARCHAR[], group_values VARCHAR[],
    mature BOOLEAN, n_people BIGINT, n_rejected BIGINT,
    state_rows BIGINT[], state_weight DOUBLE[], state_squares DOUBLE[],
    score_sums DOUBLE[], brier_sums DOUBLE[], log_loss_sums DOUBLE[],
    residual_squares DOUBLE, forecast_variance DOUBLE, weight_scale DOUBLE,
    bin_weight DOUBLE[], bin_positive DOUBLE[], bin_score DOUBLE[], bin_all_weight DOUBLE[]
);

-- For each crossing of all attributes: how much people with many rows, in any windows, multiply a mean's variance.
CREATE TABLE returning_people (
    monitor VARCHAR, model_version VARCHAR, group_values VARCHAR[], metric VARCHAR, inflation DOUBLE, most_rows BIGINT
);

ALTER TABLE windows ADD COLUMN mature BOOLEAN;
ALTER TABLE windows ADD COLUMN tolerance DOUBLE;
