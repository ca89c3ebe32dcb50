-- From rows that may share a key: the one that counts for each. Most keys have one row, and only the rest are sorted.
WITH candidates AS ({candidates}),
contested AS (SELECT {key} FROM candidates GROUP BY {key} HAVING count(*) > 1),
ranked AS (
    SELECT file_id, row_number, row_number() OVER (
        PARTITION BY {key} ORDER BY {precedence}label_time DESC NULLS LAST, file_rank DESC, row_number DESC
    ) AS place
    FROM candidates SEMI JOIN contested USING ({key}) JOIN live_files USING (file_id)
),
losers AS (SELECT file_id, row_number FROM ranked WHERE place > 1)
SELECT * FROM {rows} ANTI JOIN losers USING (file_id, row_number)
