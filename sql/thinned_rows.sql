-- From typed rows: all the rows of small cells, and about `cap` of each larger one. A cell crosses all attributes.
-- One row stands for `stands_for` rows. The draw depends only on a row's position, so it repeats.
WITH
    typed AS NOT MATERIALIZED (SELECT *, hash({keys}) AS cell FROM ({rows})),
    cells AS (SELECT cell, greatest(count(*) / {cap}, 1) AS stands_for FROM typed GROUP BY cell)
SELECT *
FROM typed JOIN cells USING (cell)
WHERE stands_for = 1 OR hash(source || ':' || row_number) % 1000000 < 1000000 / stands_for
ORDER BY source, row_number
