-- From the wanted predictions: those that count, joined, with labels and decisions as 0 or 1.
-- A regression model's label is an amount.
-- A rejected row has no score and no decision. A treated row has no label.
WITH joined AS (SELECT {joined_columns} FROM ({winners}) AS predictions {joins}),
decoded AS (
    SELECT
        joined.*, {label} AS label_value, {decision} AS decision_value, {treated} AS is_treated,
        coalesce(own_fault, label_fault) IS NULL AND NOT coalesce(label_words.is_stray, false)
            AND {decision} IS NOT NULL AND {treated} IS NOT NULL AS is_usable
    FROM joined
    LEFT JOIN label_words ON joined.label = label_words.word
    LEFT JOIN decision_words ON joined.decision = decision_words.word
    {treated_words}
)
SELECT
    {kept_columns},
    {has_labels_source} AND NOT is_usable AND own_fault IS NULL AND decision_value IS NOT NULL
        AND is_treated IS NOT NULL AS has_bad_label,
    CASE WHEN is_usable THEN score END AS score,
    CASE WHEN is_usable THEN {ranked_decision} END AS decision,
    CASE WHEN {can_have_label} AND NOT is_treated
        THEN coalesce(label_value, CASE WHEN labels_complete THEN {missing_label} END)
    END AS label
FROM decoded {ranking}
