-- From a monitor's rows: the latest labelled ones of one model version, in windows whose labels are complete.
-- Ordered by what the log holds, never by arrival, so that a rerun trains the same model.
FROM (
    SELECT *, {local_time} AS local_time
    FROM {log}
    WHERE NOT superseded AND model_version = $version AND list_contains($labels, label)
        AND score IS NOT NULL AND {has_weight}
        AND window_start IN (SELECT unnest($windows::TIMESTAMP[]))
    ORDER BY local_time DESC, id DESC
    LIMIT {most}
)
ORDER BY local_time, id
