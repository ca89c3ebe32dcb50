-- For monitors with group_probabilities. An estimated group's `state_rows` are its `expected_rows`, rounded.
-- See EstimateSums in fairmon/metrics/membership/estimate_sums.py for the entries of the last list.
ALTER TABLE group_totals ADD COLUMN estimated BOOLEAN DEFAULT false;
ALTER TABLE group_totals ADD COLUMN expected_rows DOUBLE[];
ALTER TABLE group_totals ADD COLUMN estimate_sums DOUBLE[];
ALTER TABLE check_results ADD COLUMN estimated BOOLEAN DEFAULT false;
ALTER TABLE recent_verdicts ADD COLUMN estimated BOOLEAN DEFAULT false;
ALTER TABLE group_estimates ADD COLUMN estimated BOOLEAN DEFAULT false;

CREATE OR REPLACE VIEW group_metrics AS
SELECT
    monitor, model_version, window_start, attributes, group_values,
    unnest(metric) AS metric, unnest(value) AS value, unnest(ci_low) AS ci_low, unnest(ci_high) AS ci_high, unnest(n) AS n,
    estimated
FROM group_estimates;
