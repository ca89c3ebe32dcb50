-- From a file's times: each long gap among the `n` times at the end that `direction` picks, as the times on its sides.
SELECT lag(time) OVER (ORDER BY time) AS earlier, time AS later
FROM (SELECT {time} AS time FROM {relation} WHERE {time} NOT NULL ORDER BY 1 {direction} LIMIT {n})
QUALIFY epoch(later) - epoch(earlier) > {seconds}
ORDER BY later
