-- From delimited/load: the lone cells and totals below the last plain row, last first, and whether each one's first
-- cell is also another row's.
WITH last_row AS (SELECT coalesce(max(rowid), -1) AS last FROM {table} WHERE kind IN ('data', 'namesake', 'broken')),
closing AS (
    SELECT rowid AS line, remark, kind FROM {table}, last_row WHERE rowid > last AND kind IN ('lone', 'total', 'summary')
)
SELECT
    line,
    remark,
    kind = 'lone',
    (SELECT last FROM last_row) < 0
        OR count(*) OVER (PARTITION BY remark) > 1
        OR remark IN (SELECT coalesce({first_cell}, remark) FROM {table}, last_row WHERE rowid <= last)
FROM closing
ORDER BY line DESC
