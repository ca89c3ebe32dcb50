-- From a column of numbers as text: an example such as 1.500, if every mark in the column could be one of thousands,
-- and if as a decimal it would be far below whole numbers in the hundreds.
SELECT min(digits) FILTER (point_groups)
FROM (
    SELECT {digits} AS digits, regexp_full_match(digits, '[-+]?[1-9]\d?\d?(\.\d\d\d)+') AS point_groups
    FROM {relation}
)
HAVING NOT bool_or(regexp_matches(digits, '[.,]\d') AND NOT point_groups)
    AND 10 * min(abs(TRY_CAST(digits AS DOUBLE))) FILTER (point_groups)
        < max(abs(TRY_CAST(digits AS DOUBLE))) FILTER (regexp_full_match(digits, '[-+]?[1-9]\d\d'))
