-- From `suite_rows` and the stored predictions: each row that counts, and every other with its id in its own file.
-- A copy in another file is a correction or an overlap, and no repeat.
SELECT {columns} FROM suite_rows AS counted JOIN parts USING (part)
LEFT JOIN (SELECT * FROM {predictions}) AS own
    ON own.id = counted.id AND own.file_id = counted.predictions_file AND own.model_version = parts.model_version
