-- From window_totals: one row for each window from a model version's first to its last, gaps included.
WITH totals AS (FROM own(window_totals)),
spans AS (
    SELECT model_version, unnest(generate_series(min(window_start), max(window_start), {step})) AS window_start
    FROM totals GROUP BY model_version
)
SELECT
    model_version, window_start, coalesce(n_rows, 0) AS n_rows, coalesce(n_labelled, 0) AS n_labelled,
    coalesce(n_rejected, 0) AS n_rejected, window_start + {step} > {now} AS provisional, mature, tolerance
FROM spans LEFT JOIN totals USING (model_version, window_start)
