-- From a sample: the chance that a row for which `is_one` holds scores above one for which it does not. A tie is half.
WITH
    scores AS (
        SELECT {score} AS score, count(*) FILTER ({is_one}) AS ones, count(*) FILTER (NOT {is_one}) AS others
        FROM {rows} WHERE {score} NOT NULL GROUP BY 1
    ),
    ranked AS (SELECT *, sum(others) OVER (ORDER BY score) - others / 2 AS others_below FROM scores)
SELECT sum(ones * others_below) / nullif(sum(ones) * sum(others), 0) FROM ranked
