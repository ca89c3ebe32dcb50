-- From gone and newer files, at the times that the gone ones have: how the numbers of rows with equal cells compare.
-- One row.
WITH good AS ({rows}),
counted AS (
    SELECT count(CASE WHEN {gone} THEN 1 END) AS n_earlier, count(CASE WHEN NOT {gone} THEN 1 END) AS n_later
    FROM good SEMI JOIN (SELECT time FROM good WHERE {gone}) AS times USING (time)
    GROUP BY {cells}
)
SELECT
    sum(n_earlier) AS n_earlier, sum(n_later) AS n_later,
    count(CASE WHEN n_earlier > 0 THEN 1 END) AS n_kinds, count(CASE WHEN n_earlier > n_later THEN 1 END) AS n_lacking
FROM counted
