-- An incident can last across model versions, and says when it has no current evidence.
ALTER TABLE incidents ADD COLUMN model_versions VARCHAR[];
ALTER TABLE incidents ADD COLUMN awaiting_evidence VARCHAR;
UPDATE incidents SET model_versions = if(kind = 'silence', [], [model_version]);
ALTER TABLE withdrawn_incidents ADD COLUMN model_versions VARCHAR[];
ALTER TABLE withdrawn_incidents ADD COLUMN awaiting_evidence VARCHAR;
UPDATE withdrawn_incidents SET model_versions = if(kind = 'silence', [], [model_version]);

-- The groups with rows lately that prediction_shift cannot watch yet. See fairmon.incidents.baselines.
CREATE TABLE missing_baselines (monitor VARCHAR, attributes VARCHAR[], group_values VARCHAR[]);

-- What the detectors knew after some windows, so that a run need not start from the first. It can be emptied at any time.
-- See fairmon.incidents.checkpoints.
CREATE OR REPLACE TABLE detector_states (
    monitor VARCHAR, lane VARCHAR, position BIGINT, window_start TIMESTAMP, settings VARCHAR, inputs VARCHAR,
    episodes VARCHAR, cells VARCHAR, arrays BLOB
);
