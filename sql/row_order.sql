-- From one file: of the keys whose rows disagree, how many have them at no different times and side by side or in no
-- order, and how many have a last row that is not the latest. One row.
WITH filled AS (
    SELECT {key} AS key, {answer} AS answer, {row_number} AS place, {stamp} AS stamp FROM {rows} WHERE NOT {is_blank}
),
disagreeing AS (
    SELECT
        max(place) - min(place) < count(*) AS is_adjacent, min(stamp) < max(stamp) AS is_dated,
        arg_max(answer, place) <> arg_max(answer, (stamp, place)) FILTER (stamp NOT NULL) AS is_misordered
    FROM filled WHERE key NOT NULL GROUP BY key HAVING min(answer) <> max(answer)
)
SELECT count(*) FILTER ((is_adjacent OR {has_no_order}) AND is_dated IS NOT true), count(*) FILTER (is_dated AND is_misordered)
FROM disagreeing
