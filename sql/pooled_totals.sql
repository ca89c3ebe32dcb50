-- From the published group_totals: one row for each model version, period, group and state of maturity.
SELECT
    model_version, {period} AS period, attributes, group_values, mature,
    min(window_start) AS first_window, max(window_start) AS last_window,
    max(n_people) AS n_people, sum(n_rejected)::BIGINT AS n_rejected,
    sum(residual_squares) AS residual_squares, sum(forecast_variance) AS forecast_variance,
    {list_sums}
FROM group_totals
WHERE monitor = {monitor} AND {chosen}
GROUP BY ALL
