-- From a monitor's stored predictions: those in the windows of `parts`, rivals for one id included.
SELECT * FROM (
    SELECT *, {local_time} AS local_time, {window_start} AS window_start FROM {predictions}
    WHERE time >= {earliest} AND time < {latest} AND ({key} IS NOT NULL OR NOT {is_repeat})
) AS timed
JOIN parts USING (model_version, window_start)
