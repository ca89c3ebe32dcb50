-- Incidents of every kind, and the detectors' state.
DROP TABLE incidents;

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
