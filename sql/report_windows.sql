-- From the published windows: one row that counts a period's windows by state, whichever model versions they have.
SELECT
    count(*) AS n_windows,
    count(*) FILTER (n_rows = 0) AS n_empty,
    count(*) FILTER (n_rows > 0 AND NOT mature) AS n_immature,
    count(*) FILTER (provisional) AS n_provisional
FROM (
    SELECT sum(n_rows) AS n_rows, bool_and(mature) AS mature, bool_or(provisional) AS provisional
    FROM own(windows)
    WHERE {inside}
    GROUP BY window_start
)
