-- For each window: the mean and the standard deviation of everyone's labels and scores, and the root mean square of
-- the scores in the group where that is least, among groups with a fiftieth of the weight.
WITH sizes AS (
    SELECT model_version, window_start, sqrt(nullif(amount_scores[3], 0) / nullif(amount_scores[1], 0)) AS size
    FROM own(group_totals)
    QUALIFY 50 * amount_scores[1] >= max(amount_scores[1]) OVER (PARTITION BY model_version, window_start)
)

SELECT
    model_version, window_start, tolerance, coalesce(labels_complete, labelled_weight > 0.99 * labellable_weight),
    least_size, n_labelled, labelled_weight, label_mean, label_deviation,
    n_rows, weight, score_sum / nullif(weight, 0), score_deviation
FROM own(window_totals)
LEFT JOIN (
    SELECT model_version, window_start, min(size) AS least_size FROM sizes GROUP BY ALL
) USING (model_version, window_start)
ORDER BY window_start, model_version
