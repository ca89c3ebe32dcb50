-- From group_totals: the groups whose rows seldom share a window with others' rows.
-- Comparing window by window then has under half the precision of comparing all rows at once.
WITH sizes AS (
    SELECT window_start, attributes, group_values, sum(list_sum(state_rows))::DOUBLE AS n
    FROM own(group_totals) WHERE window_start >= {start} GROUP BY ALL
),
everyone AS (SELECT window_start, n AS n_all FROM sizes WHERE attributes = [] AND n > 0)
SELECT attributes, group_values FROM sizes JOIN everyone USING (window_start)
GROUP BY ALL
HAVING sum(n * (1 - n / n_all)) < 0.5 * sum(n) * (1 - sum(n) / (SELECT sum(n_all) FROM everyone))
