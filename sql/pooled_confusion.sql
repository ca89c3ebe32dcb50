-- From confusion_totals, for one true class and model version: each cell's rows by predicted class.
-- Windows are added up apart for each set of groups whose labels are not complete in them.
WITH waiting AS (
    SELECT window_start, list_sort(list(to_json([attributes, group_values])::VARCHAR)) AS immature
    FROM own(group_totals) WHERE {inside} AND NOT mature AND {has_labels}
    GROUP BY window_start
)
SELECT coalesce(immature, []), list((group_values, predicted_class, n_rows, weight))
FROM (
    SELECT immature, group_values, predicted_class, sum(n_rows) AS n_rows, sum(weight) AS weight
    FROM own(confusion_totals) LEFT JOIN waiting USING (window_start)
    WHERE {inside} AND true_class IS NOT DISTINCT FROM {true_class}
    GROUP BY ALL
)
GROUP BY immature
