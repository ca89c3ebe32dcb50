-- From the versions of each path: the rows of an earlier version whose key a new one holds again.
-- `a` is the earlier row and `b` the new one.
WITH versions AS (SELECT * FROM {rows} JOIN live_files USING (file_id) WHERE {chosen})
SELECT DISTINCT a.file_id, a.row_number
FROM versions AS a JOIN versions AS b ON {same_key} AND a.slot = b.slot AND a.file_id < b.file_id
WHERE b.file_id IN (SELECT file_id FROM live_files WHERE {arrived}) AND NOT coalesce({stays}, false)
