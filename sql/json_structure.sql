-- From JSON records: the fields that they hold between them, and how many records there are.
-- Merging structures is slow and takes much memory, so one record stands for all of its shape.
WITH shapes AS (
    SELECT first(json) AS example, min(rowid) AS first_row, count(*) AS n_records
    FROM {records}
    WHERE {is_record}
    GROUP BY
        json_keys(json),
        -- Keys are the whole shape of an object that holds no other.
        if(starts_with(json, '{{') AND NOT contains(substring(json::VARCHAR, 2), '{{'), NULL, json_structure(json))
)
SELECT json_group_structure(example), sum(n_records) FROM (FROM shapes ORDER BY first_row)
