-- From group_totals: the groups that have had no label for a week, in mature windows where others' rows got theirs.
-- {decisions} is 1 for each state of state_rows that can get a label. The first four states have one.
WITH recent AS (
    SELECT
        model_version, window_start, attributes, group_values,
        list_sum(coalesce(expected_rows, state_rows)[1:4]) AS n_labelled,
        list_dot_product(coalesce(expected_rows, state_rows), {decisions}::DOUBLE[]) - {treated} AS n_labellable
    FROM own(group_totals) SEMI JOIN (FROM own(windows) WHERE mature) USING (model_version, window_start)
    WHERE len(attributes) <= 1 AND window_start >= {start}
),
expected AS (
    SELECT
        own.*,
        own.n_labellable * everyone.n_labelled / nullif(everyone.n_labellable, 0) AS n_expected,
        max(window_start) FILTER (own.n_labelled > 0) OVER (PARTITION BY own.attributes, own.group_values) AS last_labelled
    FROM recent AS own JOIN (FROM recent WHERE attributes = []) AS everyone USING (model_version, window_start)
)
SELECT attributes, group_values FROM expected
WHERE coalesce(window_start > last_labelled, true)
GROUP BY ALL
HAVING sum(n_expected) >= {fewest} AND max(window_start) - min(window_start) >= INTERVAL 7 DAYS
ORDER BY ALL
