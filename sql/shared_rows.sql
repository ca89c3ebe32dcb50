-- From the predictions of several files: the pairs of files that share most rows which their `cells` tell apart.
WITH single AS (SELECT file_id, {cells} FROM ({rows}) AS good GROUP BY file_id, {cells} HAVING count(*) = 1),
shared AS (SELECT min(file_id) AS one, max(file_id) AS other FROM single GROUP BY {cells} HAVING count(*) > 1)
SELECT one, other FROM shared GROUP BY one, other HAVING count(*) >= {fewest} ORDER BY count(*) DESC, one, other LIMIT 3
