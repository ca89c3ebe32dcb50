-- Whether any cell, in any window that is {inside}, has a rate with 1 to {min_cell} - 1 people behind it.
SELECT 1
FROM (
    SELECT unnest([s[1] + s[2], s[3] + s[4], s[1] + s[3], s[2] + s[4], s[5] + s[6]]) * n_people / list_sum(s) AS people
    FROM (SELECT state_rows AS s, n_people FROM own(group_totals) WHERE {inside} AND attributes = {cell})
)
WHERE people > 0 AND people < {min_cell}
LIMIT 1
