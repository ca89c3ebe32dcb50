-- From group_totals: one row for each way of splitting rows into segments, the coarsest first. It lists the labels that
-- each segment has from {onset} to {last}, and those that its share before then leads one to expect.
WITH counted AS (
    SELECT
        attributes, group_values, window_start < {onset} AS is_before,
        list_sum(state_rows[1:4]) AS n_labelled, list_sum(state_rows) - {treated} AS n_untreated
    FROM own(group_totals)
    WHERE starts_with(attributes[1], {mark}) AND window_start <= {last}
),
segments AS (
    SELECT
        attributes, group_values,
        (sum(n_labelled) FILTER (NOT is_before))::DOUBLE AS found,
        -- A new segment has no share of its own yet.
        sum(n_untreated) FILTER (NOT is_before) * coalesce(
            sum(n_labelled) FILTER (is_before) / nullif(sum(n_untreated) FILTER (is_before), 0), 1
        ) AS expected
    FROM counted
    GROUP BY ALL
)
SELECT attributes, list(struct_pack(group_values, found, expected)) FROM segments
WHERE found NOT NULL
GROUP BY attributes
ORDER BY len(attributes), attributes
