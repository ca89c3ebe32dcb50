-- From the versions of each path: the rows of an earlier version whose key a new one holds again.
-- `a` is the earlier row and `b` the new one. Under another value of a query's cursor they are two rows, and the
-- earlier one has a fate.
WITH versions AS (SELECT * FROM {rows} JOIN live_files USING (file_id) WHERE {chosen})
SELECT
    a.file_id, a.row_number,
    CASE
        WHEN max(a.cursor_value IS NOT DISTINCT FROM b.cursor_value) THEN NULL
        WHEN max(a.fault = 'outside where') THEN 'outside where'
        WHEN max({same_cells}) THEN 'repeat'
        ELSE 'superseded'
    END AS fate
FROM versions AS a JOIN versions AS b ON {same_key} AND a.slot = b.slot AND a.file_id < b.file_id
WHERE b.file_id IN (SELECT file_id FROM live_files WHERE {arrived}) AND NOT coalesce({stays}, false)
GROUP BY a.file_id, a.row_number
