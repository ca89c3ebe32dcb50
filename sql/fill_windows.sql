-- From window_totals: one row for each window from a model version's first to its last, gaps included.
-- All classes have the same rows, but each has a tolerance of its own.
WITH totals AS (
    SELECT
        model_version, window_start, min(n_rows) AS n_rows, min(n_labelled) AS n_labelled, min(n_rejected) AS n_rejected,
        bool_and(mature) AS mature, if(count(*) = 1, min(tolerance), NULL) AS tolerance
    FROM window_totals WHERE monitor = {monitor} GROUP BY model_version, window_start
),
spans AS (
    SELECT model_version, unnest(generate_series(min(window_start), max(window_start), {step})) AS window_start
    FROM totals GROUP BY model_version
)
SELECT
    model_version, window_start, coalesce(n_rows, 0) AS n_rows, coalesce(n_labelled, 0) AS n_labelled,
    coalesce(n_rejected, 0) AS n_rejected, window_start + {step} > {now} AS provisional, mature, tolerance
FROM spans LEFT JOIN totals USING (model_version, window_start)
