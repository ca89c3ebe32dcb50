-- An incident can last across model versions, and says when it has no current evidence.
ALTER TABLE incidents ADD COLUMN model_versions VARCHAR[];
ALTER TABLE incidents ADD COLUMN awaiting_evidence VARCHAR;
UPDATE incidents SET model_versions = if(kind = 'silence', [], [model_version]);
ALTER TABLE withdrawn_incidents ADD COLUMN model_versions VARCHAR[];
ALTER TABLE withdrawn_incidents ADD COLUMN awaiting_evidence VARCHAR;
UPDATE withdrawn_incidents SET model_versions = if(kind = 'silence', [], [model_version]);

-- The groups with rows lately that prediction_shift cannot watch yet. See fairmon.incidents.baselines.
CREATE TABLE missing_baselines (monitor VARCHAR, attributes VARCHAR[], group_values VARCHAR[]);
