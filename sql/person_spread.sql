-- From current rows: for each model version and cell, the most rows of one person, and for each mean the sums that
-- give its squared deviations by person and by row.
WITH stated AS (
    SELECT
        {version} AS model_version, {cell}, person, {quantities}, {weight} AS w
    FROM ({rows}) AS counted JOIN parts USING (part)
    WHERE decision IS NOT NULL AND person IS NOT NULL
),
valued AS (SELECT model_version, {cell}, person, {values} FROM stated),
people AS (SELECT model_version, {cell}, count(*) AS n_rows, {by_person} FROM valued GROUP BY model_version, {cell}, person)
SELECT model_version, {cell}, max(n_rows), {by_cell} FROM people GROUP BY model_version, {cell}
