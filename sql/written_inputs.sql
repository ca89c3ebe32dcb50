-- From input_rows: one row for each person and feature, with the value as it is `written`.
SELECT step, cell, feature, written FROM (
    SELECT input_rows.step, cell, {features} FROM input_rows
    JOIN cell_numbers ON input_rows.step = cell_numbers.step AND {same_cell}
) AS placed
UNPIVOT INCLUDE NULLS (written FOR feature IN ({features}))
