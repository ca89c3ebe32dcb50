-- From window_totals: for each window, everyone's outcome rate and mean score up to it.
-- The rate is that of windows whose labels are in, or of all labels while there is no such window.
SELECT
    model_version,
    window_start,
    coalesce(
        sum(positive_weight) FILTER (settled) OVER so_far / nullif(sum(labelled_weight) FILTER (settled) OVER so_far, 0),
        sum(positive_weight) OVER so_far / nullif(sum(labelled_weight) OVER so_far, 0),
        'nan'
    ) AS outcome_rate,
    coalesce(sum(score_sum) OVER so_far / nullif(sum(weight) OVER so_far, 0), 'nan') AS mean_score,
    tolerance
FROM (
    SELECT *, coalesce(labels_complete, labelled_weight > 0.99 * labellable_weight) AS settled
    FROM own(window_totals)
)
WINDOW so_far AS (ORDER BY window_start)
