-- From the first rows of a joined source's files: how many keys match a prediction's loosely, and how many exactly.
WITH tried AS (
    SELECT DISTINCT {key} AS k, {loose} AS loose
    FROM {rows} WHERE row_number <= {most}
),
matched AS (
    SELECT k, max(CASE WHEN logged.{key} = k THEN 1 ELSE 0 END) AS is_exact
    FROM {predictions} AS logged JOIN tried ON {loose} = loose
    GROUP BY k
)
SELECT count(*), count(*) FILTER (WHERE is_exact = 1) FROM matched
