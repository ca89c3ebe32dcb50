-- From a multiclass monitor's current rows: the same rows as those of a binary model.
SELECT
    {kept}, label AS true_class, decision AS predicted_class,
    CASE WHEN decision IS NOT NULL THEN {score} END AS score,
    CAST({decision} AS INTEGER) AS decision,
    CAST({label} AS INTEGER) AS label
FROM ({rows}
) AS of_all_classes
