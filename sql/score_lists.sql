-- From sums by window, cell and slot: the rows of score_totals.
SELECT
    model_version, window_start, group_values, list(slot) AS slot, list(weight_sum) AS weight,
    list(labelled_sum) AS labelled, list(positive_sum) AS positive,
    hash(group_values, sum(hash(hash(slot) + hash(weight_sum)::HUGEINT))) AS digest
FROM ({sums}) WHERE weight_sum > 0
GROUP BY model_version, window_start, group_values
ORDER BY window_start
