-- Bring one of the large published tables up to date, in the windows of stale_windows.
CREATE TABLE IF NOT EXISTS published.{table} AS FROM {table} LIMIT 0;

DELETE FROM published.{table}
WHERE (monitor, coalesce(model_version, ''), window_start) IN (FROM stale_windows) AND window_start >= {earliest};

INSERT INTO published.{table}
FROM shown({table})
WHERE (monitor, coalesce(model_version, ''), window_start) IN (FROM stale_windows) AND window_start >= {earliest}
