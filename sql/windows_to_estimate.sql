-- The windows that have rows, with the fields of Window in fairmon/monitor/performance_history.py, and `expired`.
-- Those that a suite holds may have broken scores or labels, so they neither get estimates nor teach any.
SELECT
    window_start, model_version, window_start + {step}, n_rows, n_labelled,
    if(labelled_weight > 0, n_labelled * positive_weight / labelled_weight, 0), labels_complete, mature,
    coalesce(run_id, 0), expired
FROM own(window_totals)
LEFT JOIN (SELECT model_version, window_start, max(run_id) AS run_id FROM own(provenance) GROUP BY ALL)
    USING (model_version, window_start)
WHERE weight > 0 AND window_start NOT IN ({held})
ORDER BY model_version, window_start
