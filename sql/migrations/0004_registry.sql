-- What happened to each model, append-only. `text` follows the privacy rule, since it is sent as an alert.
-- `kind` is 'passed', 'undecided', 'rejected', 'promoted', 'rolled back' or 'failed'.
CREATE TABLE model_events (
    monitor VARCHAR, event_id VARCHAR, occurred_at TIMESTAMP, version INTEGER, kind VARCHAR, actor VARCHAR, text VARCHAR,
    reason VARCHAR, -- a person's own words
    newest_window TIMESTAMP -- the last window that had rows when the serving model changed
);

ALTER TABLE models ADD COLUMN model_version VARCHAR;
ALTER TABLE models ADD COLUMN attributes VARCHAR[] DEFAULT [];
ALTER TABLE models ADD COLUMN group_values VARCHAR[] DEFAULT [];
ALTER TABLE models ADD COLUMN base_model VARCHAR;
ALTER TABLE models ADD COLUMN group_data VARCHAR;
ALTER TABLE models ADD COLUMN features VARCHAR[];
ALTER TABLE models ADD COLUMN trained_from TIMESTAMP;
ALTER TABLE models ADD COLUMN n_looks INTEGER;
ALTER TABLE models ADD COLUMN evidence DOUBLE;
ALTER TABLE models ADD COLUMN evidence_needed DOUBLE;
ALTER TABLE models ADD COLUMN selective_labels BOOLEAN;
-- JSON: the figures of the model's card. They follow the privacy rule.
ALTER TABLE models ADD COLUMN card VARCHAR;
-- What the gate keeps between looks. The range of scores and the sign were chosen on the training rows.
-- From `first_window` on, `n_earlier` labels are not the gate's. It had `n_first` at its first look, and `n_last` since.
ALTER TABLE models ADD COLUMN trial STRUCT(
    low DOUBLE, high DOUBLE, sign INTEGER, first_window TIMESTAMP, n_earlier BIGINT, n_first BIGINT, n_last BIGINT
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
