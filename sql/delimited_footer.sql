-- From read_delimited: the last row of the table itself, and how many notes or totals follow it.
WITH data AS (
    SELECT coalesce(max(rowid) FILTER (kind IN ('data', 'broken')), max(rowid), -1) AS last FROM {table}
)
SELECT last, (SELECT count(*) FROM {table} WHERE rowid > last AND kind = 'note') FROM data
