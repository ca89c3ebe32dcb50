-- What people did about incidents, and the outbox. Times are on the monitor's clock.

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
