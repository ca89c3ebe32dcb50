-- The private store as first released, which is schema version 5. Times are on the monitor's clock.
-- A log with no model versions has the version ''.

-- Each source of each monitor is a table in this schema: see fairmon/ingest/layout.py.
CREATE SCHEMA logs;
-- Under Spark: the warehouse folder that holds each file's rows.
CREATE TABLE row_folders (monitor VARCHAR, source VARCHAR, file_id BIGINT, folder VARCHAR);

-- What each monitor's stored rows and results were made with.
CREATE TABLE settings (monitor VARCHAR, purpose VARCHAR, value VARCHAR);
-- See fairmon/monitor/loading/ledger.py.
CREATE TABLE input_files (
    monitor VARCHAR, file_id BIGINT, source VARCHAR, path VARCHAR, status VARCHAR, run_id BIGINT, read_at TIMESTAMP,
    reading VARCHAR, size BIGINT, signature VARCHAR, modified DOUBLE, sha256 VARCHAR, n_rows BIGINT, first_row VARCHAR,
    columns VARCHAR[], cursor VARCHAR, is_repeat BOOLEAN
);
-- How many of a file's rows hold each label, decision and group value.
CREATE TABLE words (monitor VARCHAR, file_id BIGINT, stored VARCHAR, word VARCHAR, n BIGINT);
CREATE TABLE quarantine (monitor VARCHAR, file_id BIGINT, row_number BIGINT, reason VARCHAR, window_start TIMESTAMP);
CREATE TABLE runs (
    monitor VARCHAR, run_id BIGINT, run_at TIMESTAMP, fairmon_version VARCHAR,
    configuration VARCHAR, configuration_sha256 VARCHAR,
    n_files_read BIGINT, n_rows_read BIGINT, n_windows_computed BIGINT, n_faults BIGINT
);
-- For each window: the run that computed it, and how many of its rows each file gave something to.
CREATE TABLE provenance (
    monitor VARCHAR, model_version VARCHAR, window_start TIMESTAMP, run_id BIGINT, file_id BIGINT, n_rows BIGINT
);
CREATE TABLE join_coverage (
    monitor VARCHAR, model_version VARCHAR, window_start TIMESTAMP, source VARCHAR, n_rows BIGINT, n_matched BIGINT
);
CREATE TABLE joins (monitor VARCHAR, source VARCHAR, joined_by VARCHAR, n_source_rows BIGINT, problem VARCHAR);
-- Salted digests of the ids and people that were erased, so that their rows are not read again.
CREATE TABLE erased (monitor VARCHAR, kind VARCHAR, digest VARCHAR);
CREATE TABLE erasures (monitor VARCHAR, erased_at TIMESTAMP, cause VARCHAR, n_keys BIGINT, n_rows BIGINT);

-- Windows that have rows. `labels_complete` is null without a label_delay.
CREATE TABLE window_totals (
    monitor VARCHAR, model_version VARCHAR, window_start TIMESTAMP,
    n_rows BIGINT, n_labelled BIGINT, n_rejected BIGINT,
    weight DOUBLE, labelled_weight DOUBLE, positive_weight DOUBLE, score_sum DOUBLE,
    labels_complete BOOLEAN, tolerance DOUBLE, mature BOOLEAN, labellable_weight DOUBLE, expired BOOLEAN DEFAULT false
);
CREATE TABLE windows (
    monitor VARCHAR, model_version VARCHAR, window_start TIMESTAMP,
    n_rows BIGINT, n_labelled BIGINT, n_rejected BIGINT, provisional BOOLEAN, mature BOOLEAN, tolerance DOUBLE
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

-- Sums that add up over windows. `state_` lists run TN, FP, FN, TP, then unlabelled rows with decision 0 and 1.
-- `_sums` lists hold the sums of w x, w² x and w² x². `bin_` lists have one entry for each score bin, over labelled
-- rows, except `bin_all_weight`. With raw scores, a bin's score is everyone's outcome rate at a row's score.
CREATE TABLE group_totals (
    monitor VARCHAR, model_version VARCHAR, window_start TIMESTAMP, attributes VARCHAR[], group_values VARCHAR[],
    mature BOOLEAN, n_people BIGINT, n_rejected BIGINT,
    state_rows BIGINT[], state_weight DOUBLE[], state_squares DOUBLE[],
    score_sums DOUBLE[], brier_sums DOUBLE[], log_loss_sums DOUBLE[],
    residual_squares DOUBLE, forecast_variance DOUBLE,
    bin_weight DOUBLE[], bin_positive DOUBLE[], bin_score DOUBLE[], bin_all_weight DOUBLE[]
);

-- For each crossing of all attributes: how much people with many rows, in any windows, multiply a mean's variance.
CREATE TABLE returning_people (
    monitor VARCHAR, model_version VARCHAR, group_values VARCHAR[], metric VARCHAR, inflation DOUBLE, most_rows BIGINT
);

-- See fairmon.incidents.incident for the columns.
CREATE TABLE incidents (
    monitor VARCHAR, model_version VARCHAR, incident_id VARCHAR, kind VARCHAR, check_name VARCHAR,
    attributes VARCHAR[], group_values VARCHAR[],
    onset_window TIMESTAMP, opened_window TIMESTAMP, resolved_window TIMESTAMP, resolution VARCHAR,
    metric VARCHAR, direction VARCHAR, score_low DOUBLE, score_high DOUBLE, reference VARCHAR,
    observed DOUBLE, observed_low DOUBLE, observed_high DOUBLE, is_ratio BOOLEAN, tolerance DOUBLE,
    n_people BIGINT, explains VARCHAR[]
);

-- Incidents that corrected data or settings disproved, as they last stood.
CREATE TABLE withdrawn_incidents AS SELECT *, NULL::TIMESTAMP AS withdrawn_at FROM incidents;

-- What the detectors knew after some windows, so that a run need not start from the first. It can be emptied at any time.
-- A null model_version stands for all versions together. `arrays` is a NumPy archive, and the rest JSON.
CREATE TABLE detector_states (
    monitor VARCHAR, model_version VARCHAR, settings VARCHAR, position BIGINT, window_start TIMESTAMP,
    cells VARCHAR, episodes VARCHAR, arrays BLOB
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
    accuracy_before DOUBLE, accuracy_after DOUBLE, auc_before DOUBLE, auc_after DOUBLE,
    model_version VARCHAR, attributes VARCHAR[] DEFAULT [], group_values VARCHAR[] DEFAULT [],
    base_model VARCHAR, group_data VARCHAR, features VARCHAR[], trained_from TIMESTAMP,
    n_looks INTEGER, evidence DOUBLE, evidence_needed DOUBLE, selective_labels BOOLEAN,
    card VARCHAR, -- JSON: the figures of the model's card. They follow the privacy rule.
    -- What the gate keeps between looks. The range of scores and the sign were chosen on the training rows. From
    -- `first_window` on, `n_earlier` labels are not the gate's. It had `n_first` at its first look, and `n_last` since.
    trial STRUCT(
        low DOUBLE, high DOUBLE, sign INTEGER, first_window TIMESTAMP, n_earlier BIGINT, n_first BIGINT, n_last BIGINT
    )
);
-- What happened to each model, append-only. `text` follows the privacy rule, since it is sent as an alert.
-- `kind` is 'passed', 'undecided', 'rejected', 'promoted', 'rolled back' or 'failed'.
CREATE TABLE model_events (
    monitor VARCHAR, event_id VARCHAR, occurred_at TIMESTAMP, version INTEGER, kind VARCHAR, actor VARCHAR, text VARCHAR,
    reason VARCHAR, -- a person's own words
    newest_window TIMESTAMP -- the last window that had rows when the serving model changed
);
-- Every check of every group on the rows that a model was last judged on, with the logged scores and with its own.
CREATE TABLE model_checks (
    monitor VARCHAR, version INTEGER, check_name VARCHAR, attributes VARCHAR[], group_values VARCHAR[],
    observed_before DOUBLE, observed_after DOUBLE, ci_low_after DOUBLE, ci_high_after DOUBLE, tolerance DOUBLE,
    status_before VARCHAR, status_after VARCHAR, clearly_worse BOOLEAN, may_be_worse BOOLEAN, n BIGINT
);

-- Each time that retraining started, append-only. `outcome` is 'trained', 'waiting' or 'failed'.
CREATE TABLE retrainings (
    monitor VARCHAR, started_at TIMESTAMP, actor VARCHAR, model_version VARCHAR, incident_id VARCHAR,
    settings VARCHAR, newest_window TIMESTAMP, n_since_onset BIGINT, outcome VARCHAR, version INTEGER
);

-- Append-only. `level` and `direction` describe the gap that an acceptance covers.
CREATE TABLE incident_actions (
    monitor VARCHAR, number INTEGER, incident_id VARCHAR, action VARCHAR, actor VARCHAR, reason VARCHAR,
    acted_at TIMESTAMP, ends_at TIMESTAMP, level DOUBLE, direction VARCHAR
);

-- Append-only: everything that was worth saying, in text that may travel. `subject` is an incident's id, or names
-- a model event, a summary or a stage that failed. `causes` tells one fault from another.
CREATE TABLE alerts (
    monitor VARCHAR, number INTEGER, alert_id VARCHAR, created_at TIMESTAMP, subject VARCHAR, kind VARCHAR,
    title VARCHAR, body VARCHAR, causes VARCHAR[], summary_id VARCHAR
);

-- One row for each alert and URL. `receiver_key` is a hash of the URL as it is written in the configuration.
CREATE TABLE outbox (
    monitor VARCHAR, alert_id VARCHAR, receiver_key VARCHAR, receiver VARCHAR,
    status VARCHAR, attempts INTEGER, attempted_at TIMESTAMP, error VARCHAR
);

-- One row for each monitor. Prefect keeps the history.
CREATE TABLE last_runs (
    monitor VARCHAR, ended_at TIMESTAMP, outcome VARCHAR, cause VARCHAR, published_at TIMESTAMP, n_windows INTEGER
);
