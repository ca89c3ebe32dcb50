-- From group_totals: the segments whose scores, in the usual window of the last quarter, are under a fifth of everyone's.
WITH sizes AS (
    SELECT
        model_version, window_start, attributes, group_values, n_people,
        sqrt(amount_scores[3] / nullif(amount_scores[1], 0)) AS size
    FROM own(group_totals)
    WHERE list_has_all({segments}, attributes)
        AND window_start > (SELECT max(window_start) FROM own(window_totals)) - INTERVAL 91 DAYS
)
SELECT own.attributes, own.group_values
FROM sizes AS own JOIN (FROM sizes WHERE attributes = []) AS everyone USING (model_version, window_start)
GROUP BY ALL
HAVING median(own.size / nullif(everyone.size, 0)) < 0.2 AND sum(own.n_people) >= {fewest}
ORDER BY ALL
