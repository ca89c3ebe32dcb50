-- For each model version: the mean score and mean squared score of its first windows, up to the one that reaches
-- {n_rows} rows, and whether retention has removed any of their rows. Held windows come last.
SELECT model_version, sum(score_sums[2]) / sum(squares), sum(score_sums[3]) / sum(squares), bool_or(expired)
FROM (
    SELECT model_version, score_sums, list_sum(state_squares) AS squares, expired
    FROM own(group_totals) JOIN own(window_totals) USING (model_version, window_start)
    WHERE attributes = [] AND weight > 0
    QUALIFY sum(n_rows) OVER (PARTITION BY model_version ORDER BY window_start IN ({held}), window_start) - n_rows < {n_rows}
)
GROUP BY model_version
