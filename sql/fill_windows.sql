-- From window_totals: one row for each window from a model version's first to its last, gaps included.
INSERT INTO windows
WITH totals AS (FROM window_totals WHERE monitor = $monitor),
spans AS (
    SELECT model_version, unnest(generate_series(min(window_start), max(window_start), {step})) AS window_start
    FROM totals GROUP BY model_version
)
SELECT
    $monitor, model_version, window_start,
    coalesce(n_rows, 0), coalesce(n_labelled, 0), coalesce(n_rejected, 0), window_start + {step} > $now,
    mature, tolerance
FROM spans LEFT JOIN totals USING (model_version, window_start)
