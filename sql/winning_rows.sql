-- From rows that may share a key: those that count, with their blanks filled from the others.
-- `contested` may leave out keys that have only one row.
SELECT {cells} FROM {rows} LEFT JOIN (
    SELECT file_id, row_number, {first_filled} place FROM (
        SELECT *, row_number() OVER (PARTITION BY {key} ORDER BY {precedence}) AS place
        FROM {contested} JOIN live_files USING (file_id)
    ) AS ranked
) AS contested USING (file_id, row_number)
WHERE coalesce(place, 1) = 1
