-- From one file's rows: a row with no usable time takes that of its neighbour, so that a window counts it as lost.
SELECT * EXCLUDE (near) REPLACE (
    near.time AS time, near.time_is_utc AS time_is_utc, if(is_broken, near.model_version, model_version) AS model_version
)
FROM (
    SELECT * EXCLUDE (own), coalesce(
        last_value(own IGNORE NULLS) OVER (ORDER BY row_number),
        last_value(own IGNORE NULLS) OVER (ORDER BY row_number DESC)
    ) AS near
    FROM (SELECT *, if(time IS NULL, NULL, struct_pack(time, time_is_utc, model_version)) AS own FROM ({rows}))
)
