-- From counted_rows: the usable ones whose luck is within their cell's bound, weighted to stand for the rest.
SELECT
    local_time AS time, window_start, id, score, decision, label, {weight} / chance AS weight, {person} AS person,
    {columns}
FROM counted_rows AS counted JOIN parts USING (part) JOIN lottery ON {same_cell}
WHERE decision IS NOT NULL AND {weight} > 0
    AND md5(coalesce(id, concat(CAST(local_time AS STRING), CAST(score AS STRING)))) < bound
