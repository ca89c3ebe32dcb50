-- From rows that share a key: each one that does not rank first, with its fate and the file of the row that does.
-- `a` is that row and `b` the winner. When one row of a key is another prediction, no row of it is a correction.
WITH ranked AS (
    SELECT *, row_number() OVER (PARTITION BY {key} ORDER BY {precedence}) AS place
    FROM ({contested}) AS contested JOIN live_files USING (file_id)
),
filling AS (SELECT *, {fills_blank} AS fills_blank FROM ranked),
compared AS (
    SELECT
        a.file_id, a.row_number, a.id, a.person, a.model_version, a.score, a.fills_blank, {a_answers}
        b.file_id AS winner, {same_cells} AS is_same, a.fault IS NULL AND b.fault IS NULL AS is_usable,
        coalesce({is_other_prediction}, false) AS is_other,
        a.file_id = b.file_id AND a.fault IS NULL AND a.score <> b.score AS is_rescored_in_file,
        a.fault IS NULL AND (a.label_time IS NOT DISTINCT FROM b.label_time) AS is_tied
    FROM filling AS a JOIN ranked AS b ON {same_key} AND b.place = 1
    WHERE a.place > 1
),
by_key AS (
    SELECT
        *,
        max(is_other AND is_usable) OVER same_key AS has_other,
        -- Three scores in one file are a batch, even for one person at one time.
        min(CASE WHEN is_rescored_in_file THEN score END) OVER same_key
            <> max(CASE WHEN is_rescored_in_file THEN score END) OVER same_key AS is_batch
    FROM compared
    WINDOW same_key AS (PARTITION BY {key})
)
SELECT
    file_id, row_number, winner, is_tied, fills_blank, {answers}
    CASE
        WHEN is_same THEN 'repeat'
        WHEN is_usable AND (has_other OR is_batch) THEN 'shared id'
        WHEN fills_blank AND {is_joined} THEN 'combined'
        ELSE 'superseded'
    END AS fate
FROM by_key
