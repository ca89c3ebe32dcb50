-- From input_values.sql, with `n_people`: each step's commonest values of each feature. A date is no category.
SELECT step, feature, number, word FROM (
    SELECT *, row_number() OVER (PARTITION BY step, feature, word = '' ORDER BY n_people DESC, number, word) AS place
    FROM (
        SELECT step, feature, number, word, sum(CASE WHEN is_missing THEN 0 ELSE n_people END) AS n_people
        FROM ({input_values}) AS spellings GROUP BY step, feature, number, word
    ) AS counted
    WHERE n_people >= {fewest} AND word NOT LIKE '____-__-__%'
) AS ranked
WHERE place <= CASE WHEN word = '' THEN {most_numbers} ELSE {most_words} END
