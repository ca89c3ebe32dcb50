-- From two versions of one file: how their keys and positions (times, or else row numbers) relate. One row.
WITH earlier AS (SELECT {key} AS k, {position} AS p FROM {rows} WHERE file_id = {old}),
later AS (SELECT {key} AS k, {position} AS p FROM {rows} WHERE file_id = {new}),
spans AS (
    SELECT * FROM (SELECT count(*) AS n_old, min(p) AS old_first, max(p) AS old_last FROM earlier) AS a
    CROSS JOIN (SELECT count(*) AS n_new, min(p) AS new_first, max(p) AS new_last FROM later) AS b
),
shared AS (SELECT count(*) AS n_shared, min(p) AS first_shared FROM earlier SEMI JOIN later USING (k)),
dropped AS (SELECT max(p) AS last_dropped FROM earlier ANTI JOIN later USING (k) WHERE k IS NOT NULL),
old_overlap AS (SELECT count(*) AS n_old_since_new FROM earlier CROSS JOIN spans WHERE p >= new_first),
new_overlap AS (
    SELECT count(*) AS n_new_until_old, count(*) FILTER (WHERE p >= old_first AND p < old_last) AS n_new_within_old
    FROM later CROSS JOIN spans WHERE p <= old_last
)
SELECT * FROM spans CROSS JOIN shared CROSS JOIN dropped CROSS JOIN old_overlap CROSS JOIN new_overlap
