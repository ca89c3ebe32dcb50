-- From the published quarantine: one row for each source and reason, over a period and the rows that have no window.
SELECT source, reason, count(*) AS n
FROM own(quarantine)
WHERE ({inside}) OR window_start IS NULL
GROUP BY ALL
ORDER BY source, reason
