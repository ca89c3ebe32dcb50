-- From a log's sample and its labels: one row for each of the sample's, with its label if it has one.
CREATE TEMP TABLE {table} AS
WITH logged AS (
    SELECT {key} AS k, {time}::TIMESTAMP AS t, {score} AS score, {decision}::VARCHAR AS decision FROM {sample}
),
known AS (
    SELECT k, max(label) AS label, min(label_time) AS label_time
    FROM (SELECT {labels_key} AS k, {label}::VARCHAR AS label, {label_time}::TIMESTAMP AS label_time FROM {labels})
    SEMI JOIN logged USING (k)
    GROUP BY k
)
SELECT t, score, decision, label, label_time FROM logged LEFT JOIN known USING (k)
