-- The totals of `input_shift`. Their window is a day where the monitor's is an hour.
-- Each person counts in one cell. Cells with too few people are pooled, and then have fewer attributes.
CREATE TABLE input_cells (
    monitor VARCHAR, model_version VARCHAR, window_start TIMESTAMP, place INTEGER, attributes VARCHAR[],
    group_values VARCHAR[], n_people BIGINT, n_missing MAP(VARCHAR, BIGINT)
);

-- `counts` has a feature's people by the `place` of their cell and by bin. See fairmon/metrics/input_counts.py.
CREATE TABLE input_totals (
    monitor VARCHAR, model_version VARCHAR, window_start TIMESTAMP, feature VARCHAR, has_values BOOLEAN,
    n_bins INTEGER, counts BLOB
);

CREATE TABLE input_coverage (monitor VARCHAR, feature VARCHAR, coverage VARCHAR);
