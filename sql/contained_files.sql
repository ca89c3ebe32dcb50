-- From files that start with the same row: each pair where the second holds all the first one's good rows, in place.
WITH good AS (SELECT * FROM {rows} WHERE {chosen} AND fault IS NULL),
sizes AS (SELECT file_id, count(*) AS n FROM good GROUP BY file_id),
matches AS (
    SELECT a.file_id, b.file_id AS holder, count(*) AS n
    FROM good AS a JOIN good AS b ON a.row_number = b.row_number AND a.time = b.time AND a.file_id <> b.file_id AND {same}
    GROUP BY a.file_id, b.file_id
)
SELECT file_id, holder FROM matches JOIN sizes USING (file_id, n)
