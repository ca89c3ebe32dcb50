-- The private store. Each monitor's rows are a table of its own in the schema `logs`.
-- A log with no model versions has the version ''.
CREATE SCHEMA logs;

-- What each monitor's stored rows and results were made with.
CREATE TABLE settings (monitor VARCHAR, purpose VARCHAR, value VARCHAR);

CREATE TABLE files (monitor VARCHAR, path VARCHAR, size BIGINT, modified_ns BIGINT, sha256 VARCHAR);

-- Windows that have rows. `labels_complete` is null without a label_delay.
CREATE TABLE window_totals (
    monitor VARCHAR, model_version VARCHAR, window_start TIMESTAMP,
    n_rows BIGINT, n_labelled BIGINT, n_rejected BIGINT,
    weight DOUBLE, labelled_weight DOUBLE, positive_weight DOUBLE, score_sum DOUBLE,
    labels_complete BOOLEAN, tolerance DOUBLE, mature BOOLEAN
);

-- For each crossing of all attributes: totals of labelled rows in each score bin. They add up to any group.
CREATE TABLE score_bins (
    monitor VARCHAR, model_version VARCHAR, window_start TIMESTAMP, group_values VARCHAR[],
    weight DOUBLE, weight_scale DOUBLE, bin_weight DOUBLE[], bin_positive DOUBLE[], bin_score DOUBLE[]
);

CREATE TABLE windows (
    monitor VARCHAR, model_version VARCHAR, window_start TIMESTAMP,
    n_rows BIGINT, n_labelled BIGINT, n_rejected BIGINT, provisional BOOLEAN
);

CREATE TABLE group_metrics (
    monitor VARCHAR, model_version VARCHAR, window_start TIMESTAMP, attributes VARCHAR[], group_values VARCHAR[],
    metric VARCHAR, value DOUBLE, ci_low DOUBLE, ci_high DOUBLE, n BIGINT
);

CREATE TABLE check_results (
    monitor VARCHAR, model_version VARCHAR, window_start TIMESTAMP, check_name VARCHAR,
    attributes VARCHAR[], group_values VARCHAR[], observed DOUBLE, ci_low DOUBLE, ci_high DOUBLE,
    tolerance DOUBLE, status VARCHAR, reason VARCHAR, reference VARCHAR, n BIGINT
);

CREATE TABLE suite_results (
    monitor VARCHAR, run_at TIMESTAMP, first_window TIMESTAMP, last_window TIMESTAMP,
    expectation VARCHAR, check_name VARCHAR, success BOOLEAN, n_pass BIGINT, n_fail BIGINT, n_inconclusive BIGINT
);

CREATE TABLE incidents (
    monitor VARCHAR, model_version VARCHAR, incident_id VARCHAR, check_name VARCHAR,
    attributes VARCHAR[], group_values VARCHAR[],
    onset_window TIMESTAMP, opened_window TIMESTAMP, resolved_window TIMESTAMP, resolution VARCHAR,
    direction VARCHAR, score_low DOUBLE, score_high DOUBLE, observed DOUBLE, tolerance DOUBLE, explains VARCHAR[]
);

-- `artifact` is relative to the store's folder here, and absolute where it is published.
CREATE TABLE models (
    monitor VARCHAR, version INTEGER, intervention VARCHAR, status VARCHAR, artifact VARCHAR,
    incident_id VARCHAR, created_at TIMESTAMP, gate VARCHAR, reason VARCHAR,
    n_trained BIGINT, trained_until TIMESTAMP, n_judged BIGINT, judged_from TIMESTAMP, judged_until TIMESTAMP,
    n_since_onset BIGINT, settings VARCHAR,
    incident_ecce_before DOUBLE, incident_ecce_after DOUBLE,
    worst_group_before VARCHAR, worst_ecce_before DOUBLE, worst_noise_before DOUBLE,
    worst_group_after VARCHAR, worst_ecce_after DOUBLE, worst_noise_after DOUBLE,
    accuracy_before DOUBLE, accuracy_after DOUBLE, auc_before DOUBLE, auc_after DOUBLE
);
