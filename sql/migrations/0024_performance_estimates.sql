-- For each crossing of all attributes. The lists have an entry for each score bin and decision that has rows: see
-- fairmon/metrics/performance/totals.py. `digest` changes with the rows, but not with their labels.
CREATE TABLE score_totals (
    monitor VARCHAR, model_version VARCHAR, window_start TIMESTAMP, group_values VARCHAR[],
    slot SMALLINT[], weight DOUBLE[], labelled DOUBLE[], positive DOUBLE[], digest UBIGINT
);

-- For each window that awaits or awaited labels: the mature windows behind its estimates, which are null if it had too
-- few, and the run that made them. They are made again when `basis` changes.
CREATE TABLE performance_windows (
    monitor VARCHAR, model_version VARCHAR, window_start TIMESTAMP,
    first_window TIMESTAMP, last_window TIMESTAMP, n_labelled BIGINT, run_id BIGINT, basis VARCHAR
);

-- Like group_estimates.
CREATE TABLE performance_estimates (
    monitor VARCHAR, model_version VARCHAR, window_start TIMESTAMP, attributes VARCHAR[], group_values VARCHAR[],
    metric VARCHAR[], value DOUBLE[], ci_low DOUBLE[], ci_high DOUBLE[], n BIGINT
);

CREATE OR REPLACE VIEW group_metrics AS
SELECT
    monitor, model_version, window_start, attributes, group_values,
    unnest(metric) AS metric, unnest(value) AS value, unnest(ci_low) AS ci_low, unnest(ci_high) AS ci_high, unnest(n) AS n,
    estimated, class_name
FROM group_estimates
UNION ALL
SELECT
    monitor, model_version, window_start, attributes, group_values,
    unnest(metric), unnest(value), unnest(ci_low), unnest(ci_high), n, false, NULL
FROM performance_estimates;
