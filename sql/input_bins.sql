-- From input_values.sql: people by cell, feature and bin. A bin is a frequent value, or else a band of numbers.
-- Rare words have neither. See `band_of`.
SELECT cell, CAST(substr(feature, 2) AS INTEGER) AS feature, is_missing, frequent, band, n_people FROM (
    SELECT
        cell, cells.feature, is_missing, frequent,
        CASE
            WHEN is_missing OR frequent IS NOT NULL OR cells.word <> '' THEN NULL
            WHEN cells.number = 0 THEN 0
            ELSE CAST(sign(cells.number) * floor({per_doubling} * log2(abs(cells.number)) + {offset}) AS INTEGER)
        END AS band,
        count(*) AS n_people
    FROM ({input_values}) AS cells
    LEFT JOIN frequent_values AS known
        ON cells.step = known.step AND cells.feature = known.feature AND cells.number = known.number
        AND cells.word = known.word AND NOT is_missing
    GROUP BY 1, 2, 3, 4, 5
) AS counted
