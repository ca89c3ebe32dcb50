-- A multiclass monitor has results for each class. `class_name` is null for any other. See fairmon/store/tables.py.
ALTER TABLE window_totals ADD COLUMN class_name VARCHAR;
ALTER TABLE group_totals ADD COLUMN class_name VARCHAR;
ALTER TABLE pair_totals ADD COLUMN class_name VARCHAR;
ALTER TABLE group_estimates ADD COLUMN class_name VARCHAR;
ALTER TABLE check_results ADD COLUMN class_name VARCHAR;
ALTER TABLE suite_results ADD COLUMN class_name VARCHAR;
ALTER TABLE returning_people ADD COLUMN class_name VARCHAR;
ALTER TABLE label_shortages ADD COLUMN class_name VARCHAR;
ALTER TABLE detector_states ADD COLUMN class_name VARCHAR;
ALTER TABLE missing_baselines ADD COLUMN class_name VARCHAR;
ALTER TABLE recent_verdicts ADD COLUMN class_name VARCHAR;
ALTER TABLE detectable_drifts ADD COLUMN class_name VARCHAR;
ALTER TABLE blind_spots ADD COLUMN class_name VARCHAR;

-- `part_of` is the id of the incident, of another class, that stands for the same fault.
ALTER TABLE incidents ADD COLUMN class_name VARCHAR;
ALTER TABLE incidents ADD COLUMN part_of VARCHAR;
ALTER TABLE withdrawn_incidents ADD COLUMN class_name VARCHAR;
ALTER TABLE withdrawn_incidents ADD COLUMN part_of VARCHAR;

CREATE OR REPLACE VIEW group_metrics AS
SELECT
    monitor, model_version, window_start, attributes, group_values,
    unnest(metric) AS metric, unnest(value) AS value, unnest(ci_low) AS ci_low, unnest(ci_high) AS ci_high, unnest(n) AS n,
    estimated, class_name
FROM group_estimates;

-- For each crossing of all attributes. Each used row counts once, and `true_class` is null until it has a label.
CREATE TABLE confusion_totals (
    monitor VARCHAR, model_version VARCHAR, window_start TIMESTAMP, attributes VARCHAR[], group_values VARCHAR[],
    true_class VARCHAR, predicted_class VARCHAR, n_rows BIGINT, weight DOUBLE
);
