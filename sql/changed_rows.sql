-- From one source's rows: the keys and times of those that arrive or leave. A row that a new version of its file
-- repeats as it was is neither, unless its key stands twice there, when its place may matter.
WITH moving AS (
    SELECT slot, {content}, CASE WHEN {arrives} THEN 1 ELSE -1 END AS direction
    FROM (SELECT * FROM {rows} AS stored WHERE {revised} AND ({arrives} OR {leaves})) AS chosen
    JOIN live_files USING (file_id)
),
doubled AS (SELECT {key} FROM moving WHERE direction = 1 GROUP BY slot, {key}, model_version HAVING count(*) > 1)
SELECT {key}, model_version, time, time_is_utc, fault FROM moving GROUP BY slot, {content} HAVING sum(direction) <> 0
UNION ALL
SELECT {key}, model_version, time, time_is_utc, fault FROM moving SEMI JOIN doubled USING ({key})
UNION ALL
SELECT {key}, model_version, time, time_is_utc, fault FROM {rows} AS stored WHERE {whole}
