-- From expectation_results: those of the current suite, for the latest windows and for the latest that failed.
WITH outcomes AS (
    SELECT window_start, bool_or(NOT success) AS has_failed
    FROM own(expectation_results) JOIN (SELECT window_start FROM own(validated_windows) WHERE suite = {suite}) USING (window_start)
    GROUP BY window_start
),
latest AS (
    (FROM outcomes ORDER BY window_start DESC LIMIT {most})
    UNION
    (FROM outcomes WHERE has_failed ORDER BY window_start DESC LIMIT {most})
)
FROM own(expectation_results) SEMI JOIN latest USING (window_start) ORDER BY window_start, number
