-- From a column of numbers as text: an example that must have a decimal comma, one that must have
-- a decimal point, and one such as 1,234 that could have either.
SELECT
    min(digits) FILTER (regexp_matches(digits, ',\d*(%|[eE].*)?$') AND NOT comma_groups),
    min(digits) FILTER (regexp_matches(digits, '\.\d*(%|[eE].*)?$|,.*,') AND NOT point_groups),
    min(digits) FILTER (comma_groups)
FROM (
    SELECT
        {digits} AS digits,
        regexp_full_match(digits, '[-+]?[1-9]\d?\d?(,\d\d)*(,\d\d\d)+%?') AS comma_groups,
        regexp_full_match(digits, '[-+]?[1-9]\d?\d?(\.\d\d\d)+%?') AS point_groups
    FROM {relation}
)
