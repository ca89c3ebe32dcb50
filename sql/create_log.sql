-- One monitor's rows, with labels, decisions and group values as they were written.
-- A "group:" or "feature:" column is added for each one that the monitor reads.
CREATE TABLE IF NOT EXISTS {log} (
    path VARCHAR, row_number BIGINT, id VARCHAR, superseded BOOLEAN,
    model_version VARCHAR, time TIMESTAMP, time_is_utc BOOLEAN, window_start TIMESTAMP,
    score DOUBLE, label VARCHAR, decision VARCHAR, weight DOUBLE, person VARCHAR
)
