-- In a copy of the last published file: which windows differ from the store's? Each is known by the run that made it.
CREATE OR REPLACE TEMP TABLE stale_windows AS
WITH stored AS (
    SELECT DISTINCT monitor, model_version, window_start, run_id, run_at FROM provenance JOIN runs USING (monitor, run_id)
),
shown AS (
    SELECT DISTINCT monitor, coalesce(model_version, '') AS model_version, window_start, run_id, run_at
    FROM published.provenance JOIN published.runs USING (monitor, run_id)
)
SELECT DISTINCT monitor, model_version, window_start FROM ((FROM stored EXCEPT FROM shown) UNION ALL (FROM shown EXCEPT FROM stored))
