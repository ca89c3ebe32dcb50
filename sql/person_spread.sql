-- From a monitor's labelled rows: for each cell, squared residuals summed by person over all windows, and by row.
-- Their ratio is how much returning people multiply the variance.
WITH residuals AS (
    SELECT
        {cell} AS cell, coalesce(person, 'row ' || id) AS person, {weight} AS w,
        list_contains($positives, label)::DOUBLE - {expected} AS residual
    FROM {log}
    WHERE NOT superseded AND model_version = $version AND list_contains($labels, label)
        AND score IS NOT NULL AND {weight} > 0
),
deviations AS (
    SELECT cell, person, w * (residual - sum(w * residual) OVER whole / sum(w) OVER whole) AS deviation
    FROM residuals WINDOW whole AS (PARTITION BY cell)
),
people AS (SELECT cell, sum(deviation) ^ 2 AS together, sum(deviation ^ 2) AS apart FROM deviations GROUP BY cell, person)
SELECT cell, sum(together), sum(apart) FROM people GROUP BY cell
