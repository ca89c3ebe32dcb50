-- What happened to each model, append-only. `text` follows the privacy rule, since it is sent as an alert.
-- `kind` is 'passed', 'undecided', 'rejected', 'promoted', 'rolled back' or 'failed'.
CREATE TABLE model_events (
    monitor VARCHAR, event_id VARCHAR, occurred_at TIMESTAMP, version INTEGER, kind VARCHAR, actor VARCHAR, text VARCHAR
);
