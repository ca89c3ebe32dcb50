-- From expectation_results: for each expectation, how many windows of the period met it. Failed ones come first.
SELECT
    expectation, column_name, severity,
    count(*) FILTER (success), count(*) FILTER (NOT success) AS n_failed, count(*) FILTER (success IS NULL),
    max(window_start) FILTER (NOT success), arg_max(cause, window_start) FILTER (NOT success)
FROM own(expectation_results)
WHERE {inside}
GROUP BY number, expectation, column_name, severity
ORDER BY n_failed = 0, number
