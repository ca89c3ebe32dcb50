-- From json/extract: each key of the objects that the pointers lead to, with the pointer's position, as first seen.
WITH shapes AS (
    SELECT json_keys(record, {pointers}) AS objects, min(rowid) AS first_row
    FROM {table}
    WHERE record NOT NULL
    GROUP BY objects
),
objects AS (SELECT first_row, unnest(objects) AS keys, generate_subscripts(objects, 1) AS position FROM shapes)
SELECT position, key
FROM (SELECT first_row, position, unnest(keys) AS key, generate_subscripts(keys, 1) AS place FROM objects)
GROUP BY position, key
ORDER BY min((first_row, place))
LIMIT {most}
