-- From new files' first rows: other files that hold the same predictions under ids that are written differently.
WITH tried AS (
    SELECT file_id, id, {loose} AS loose, score, time, CAST(time AS DATE) AS day FROM {rows}
    WHERE {first_rows} AND id IS NOT NULL
),
near AS (
    SELECT file_id AS other, id, {loose} AS loose, score, time, CAST(time AS DATE) AS day FROM {rows}
    WHERE {near} AND CAST(time AS DATE) IN (SELECT day FROM tried)
)
SELECT file_id, other, count(*) FROM tried JOIN near USING (loose, day)
WHERE tried.id <> near.id AND file_id <> other
    AND (abs(tried.score - near.score) < 0.005 OR (coalesce(tried.score, near.score) IS NULL AND tried.time = near.time))
GROUP BY file_id, other
