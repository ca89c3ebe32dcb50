-- From a batch's sums by the step in which a label came: one row for each window, cell, band of scores and label.
SELECT
    model_version, window_start, attributes, group_values, band, label,
    sum(n_rows) AS n_rows, sum(weight) AS weight, sum(squares) AS squares, sum(score) AS score,
    coalesce(list(known_at::TIMESTAMP) FILTER (is_timed), []) AS known_at,
    coalesce(list(weight) FILTER (is_timed), []) AS known_weight
FROM (SELECT *, label NOT NULL AND known_at NOT NULL AS is_timed FROM ({sums}) WHERE can_have_label)
GROUP BY ALL
