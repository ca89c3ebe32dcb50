-- From group_totals: for each group that ever lacks a label, and each window whose labels are due: how many of its rows
-- could have a label, and how many have. A model version with no label at all is left out, since it may never get any.
WITH counted AS (
    SELECT
        attributes, group_values, window_start, sum({labelled} + {unlabelled})::DOUBLE AS n_rows,
        sum({labelled})::DOUBLE AS n_labels, least({tolerance}, {harmless}::DOUBLE) AS tolerance
    FROM own(group_totals)
    JOIN (FROM own(window_totals) WHERE n_labelled > 0 AND labels_complete IS NOT false) AS due
        USING (model_version, window_start)
    GROUP BY attributes, group_values, window_start
)
SELECT
    to_json([attributes, group_values])::VARCHAR AS group_key, window_start, n_rows, n_labels,
    greatest(min(tolerance) OVER (PARTITION BY window_start), 1e-4) AS tolerance
FROM counted
QUALIFY bool_or(n_labels < n_rows) OVER (PARTITION BY attributes, group_values)
ORDER BY window_start
