-- From window_totals: for each window, the mean and the standard deviation of everyone's labels and scores.
SELECT
    model_version, window_start, tolerance, coalesce(labels_complete, labelled_weight > 0.99 * labellable_weight),
    n_labelled, labelled_weight, label_mean, label_deviation,
    n_rows, weight, score_sum / nullif(weight, 0), score_deviation
FROM own(window_totals)
ORDER BY window_start, model_version
