-- From rows that may share a key: those that count. `contested` may leave out keys that have only one row.
SELECT * FROM {rows} ANTI JOIN (
    SELECT file_id, row_number FROM (
        SELECT file_id, row_number, row_number() OVER (PARTITION BY {key} ORDER BY {precedence}) AS place
        FROM {contested} JOIN live_files USING (file_id)
    ) AS ranked
    WHERE place > 1
) AS losers USING (file_id, row_number)
