-- From a multiclass monitor's current rows: the same rows for one class against the rest.
SELECT
    {kept}, label AS true_class, decision AS predicted_class,
    CASE WHEN decision IS NOT NULL THEN {score} END AS score,
    CAST(decision IN ({members}) AS INTEGER) AS decision,
    CAST(label IN ({members}) AS INTEGER) AS label
FROM ({rows}
) AS of_all_classes
