-- All of these are null, or empty, unless the monitor's task is regression. See AmountTotals in
-- fairmon/metrics/amounts/totals.py for the lists.
ALTER TABLE group_totals ADD COLUMN amount_scores DOUBLE[];
ALTER TABLE group_totals ADD COLUMN amount_labels DOUBLE[];
ALTER TABLE group_totals ADD COLUMN amount_residuals DOUBLE[];
ALTER TABLE group_totals ADD COLUMN amount_errors DOUBLE[];
ALTER TABLE group_totals ADD COLUMN bin_residual_squares DOUBLE[];
ALTER TABLE group_totals ADD COLUMN bin_residual_cubes DOUBLE[];

ALTER TABLE window_totals ADD COLUMN label_mean DOUBLE;
ALTER TABLE window_totals ADD COLUMN label_deviation DOUBLE;
ALTER TABLE window_totals ADD COLUMN score_deviation DOUBLE;

-- What a monitor's sums of amounts count from, and the upper edges of all its score bins but the last.
CREATE TABLE amount_scales (monitor VARCHAR, origin DOUBLE, edges DOUBLE[], is_outgrown BOOLEAN);
