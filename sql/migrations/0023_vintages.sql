-- For each crossing of all attributes, band of scores and label: the rows that can get a label, and when theirs came.
CREATE TABLE vintage_totals (
    monitor VARCHAR, model_version VARCHAR, window_start TIMESTAMP, attributes VARCHAR[], group_values VARCHAR[],
    band TINYINT, label TINYINT, n_rows BIGINT, weight DOUBLE, squares DOUBLE, score DOUBLE,
    known_at TIMESTAMP[], known_weight DOUBLE[]
);

-- The latest vintages' events by age, and those that their scores lead one to expect. Both are shares of their rows.
CREATE TABLE vintage_curves (
    monitor VARCHAR, attributes VARCHAR[], group_values VARCHAR[], vintage_start TIMESTAMP, vintage_end TIMESTAMP,
    n_rows BIGINT, event_label TINYINT, age_days DOUBLE, observed DOUBLE, expected DOUBLE
);
