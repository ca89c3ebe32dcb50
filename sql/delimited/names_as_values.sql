-- From the lines below a header that are not made of its names: how many columns they fill, how many of those hold
-- their own name as a value, and how many vary without it.
WITH cells AS (
    SELECT unnest(line) AS cell, unnest({names}) AS name, generate_subscripts(line, 1) AS position
    FROM (SELECT {cells} AS line FROM {scan} WHERE c0 IS DISTINCT FROM {end})
    WHERE line <> {names}
),
columns AS (
    SELECT bool_or(cell = name) AS has_name, min(cell) <> max(cell) AS varies FROM cells WHERE cell <> '' GROUP BY position
)
SELECT count(*), count(*) FILTER (has_name), count(*) FILTER (varies AND NOT has_name) FROM columns
