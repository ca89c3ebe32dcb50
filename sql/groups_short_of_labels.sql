-- From group_totals: the share of rows in a period that is not judged, for want of its usual labels.
-- Everyone's lies in windows that are short as a whole. A group's lies in windows where only it is.
SELECT attributes, group_values, coalesce(sum(list_sum(state_rows)) FILTER (
    if(attributes = [], NOT windows.mature AND windows.n_labelled > 0, windows.mature AND NOT totals.mature)
) / sum(list_sum(state_rows)), 0) AS share
FROM own(group_totals) AS totals JOIN own(windows) AS windows USING (model_version, window_start)
WHERE len(attributes) <= 1 AND list_sum(state_rows) > 0 AND window_start BETWEEN {start} AND {end}
GROUP BY attributes, group_values
ORDER BY attributes, group_values
