-- Which of a monitor's windows differ between its store and the draft? Each is known by the runs that made its results
-- and its performance estimates.
CREATE OR REPLACE TEMP TABLE stale_windows AS
WITH stored AS (
    SELECT DISTINCT monitor, model_version, window_start, run_id, run_at, is_estimate
    FROM (FROM provenance UNION ALL BY NAME SELECT *, true AS is_estimate FROM performance_windows)
    JOIN runs USING (monitor, run_id)
),
shown AS (
    SELECT DISTINCT monitor, coalesce(model_version, '') AS model_version, window_start, run_id, run_at, is_estimate
    FROM (FROM draft.provenance UNION ALL BY NAME SELECT *, true AS is_estimate FROM draft.performance_windows)
    JOIN draft.runs USING (monitor, run_id)
    WHERE monitor = {monitor}
)
SELECT DISTINCT monitor, model_version, window_start FROM ((FROM stored EXCEPT FROM shown) UNION ALL (FROM shown EXCEPT FROM stored))
