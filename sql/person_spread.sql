-- From a monitor's current rows: for each model version, cell, label and decision, nothing but sums by person.
-- For each mean, `sums` gives squared deviations summed by person over all windows, and by row.
-- Their ratio is how much returning people multiply the variance.
WITH valued AS (
    SELECT
        model_version, {cell} AS cell, coalesce(person, 'row ' || id) AS person, {weight} AS w,
        {label} AS y, {decision} AS d, {expected} AS s
    FROM {rows}
),
people AS (SELECT model_version, cell, count(*) AS n_rows, {person_sums} FROM valued GROUP BY model_version, cell, person)
SELECT model_version, cell, max(n_rows), {cell_sums} FROM people GROUP BY model_version, cell
