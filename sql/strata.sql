-- From typed rows: one row for each stratum of rows that share a part, group values, label and decision.
-- The kernel does the rest. Text is read after grouping, so that it is read once a stratum.
SELECT
    {keys},
    count(*) AS length,
    {lists}
FROM {rows}
GROUP BY ALL
