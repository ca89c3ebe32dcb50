-- From the published group_totals: one row for each cell, summed over the newest model version's last four weeks.
WITH usable AS NOT MATERIALIZED (FROM group_totals WHERE monitor = {monitor} AND attributes = {attributes} AND {usable}),
newest AS (SELECT model_version, window_start AS newest FROM usable ORDER BY 2 DESC, list_sum(state_rows) DESC LIMIT 1),
cells AS (
    SELECT
        group_values, min(window_start) AS first_window, max(window_start) AS last_window,
        max(n_people) AS most_people, sum(list_sum(state_rows)) AS n_rows,
        sum(residual_squares) AS residual_squares, {list_sums}
    FROM usable JOIN newest ON usable.model_version IS NOT DISTINCT FROM newest.model_version
    WHERE window_start > newest - INTERVAL 28 DAY
    GROUP BY ALL
),
returning_cells AS (
    SELECT group_values, map(list(metric), list(inflation)) AS inflation, max(most_rows) AS most_rows
    FROM returning_people JOIN newest ON returning_people.model_version IS NOT DISTINCT FROM newest.model_version
    WHERE monitor = {monitor}
    GROUP BY ALL
)
SELECT
    cells.*, inflation, greatest(most_people, ceil(n_rows / coalesce(most_rows, 1))) AS n_people,
    (SELECT arg_max(tolerance, window_start) FROM windows WHERE monitor = {monitor}) AS tolerance
FROM cells LEFT JOIN returning_cells ON cells.group_values IS NOT DISTINCT FROM returning_cells.group_values
