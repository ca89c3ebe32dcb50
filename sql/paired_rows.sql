-- From gone and newer files: for each gone one, how many of its rows a newer file holds again, going by `cells`.
-- Only rows that those cells tell apart within their file are evidence. Each side is counted within the other's times.
WITH single AS (
    SELECT file_id, {cells} FROM ({rows}) AS good GROUP BY file_id, {cells} HAVING count(*) = 1
),
earlier AS (SELECT * FROM single WHERE {gone} AND time >= {first} AND time <= {last}),
later AS (SELECT DISTINCT {cells} FROM single WHERE NOT {gone}),
of_earlier AS (
    SELECT
        a.file_id, count(*) AS n_earlier, count(b.time) AS n_paired,
        count(CASE WHEN b.time <> date_trunc('minute', b.time) THEN 1 END) AS n_to_the_second
    FROM earlier AS a LEFT JOIN later AS b ON {same_cells}
    GROUP BY a.file_id
),
of_later AS (
    SELECT file_id, count(*) AS n_later
    FROM (SELECT * FROM live_files WHERE {gone}) AS spans JOIN later ON time >= first_time AND time <= last_time
    GROUP BY file_id
)
SELECT file_id, n_earlier, coalesce(n_later, 0) AS n_later, n_paired, n_to_the_second
FROM of_earlier LEFT JOIN of_later USING (file_id)
