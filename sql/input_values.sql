-- From rows with a value as it is `written`: the same with it as a `number` or a `word`. The other is 0 or blank.
SELECT
    step, feature, {carried},
    CASE WHEN abs(number) < 1e308 THEN number + 0 ELSE 0 END AS number,
    CASE WHEN number IS NULL THEN word ELSE '' END AS word,
    CASE WHEN number IS NULL THEN word IN ({missing_words}) ELSE NOT abs(number) < 1e308 END AS is_missing
FROM (
    SELECT *, coalesce(plain, CASE word WHEN 'true' THEN 1 WHEN 'false' THEN 0 END) AS number
    FROM (
        SELECT *, CASE WHEN plain IS NULL THEN lower(trim(coalesce(written, ''))) END AS word
        FROM (SELECT *, try_cast(written AS DOUBLE) AS plain FROM ({written}) AS cells) AS parsed
    ) AS words
) AS numbers
