-- From the lines below a header: one row for each, as text. `spare` catches a cell too many, or the mark
-- of a broken line.
-- Repeated headers, blank rows, rules and comments are of the kind 'skip'. A 'note' is a footer unless data follows it.
CREATE TEMP TABLE {table} AS
SELECT
    {kept},
    if(starts_with(c0, {broken}), c0, trim(spare)) AS spare,
    CASE
        WHEN c0 = {end} THEN 'end'
        WHEN starts_with(c0, {broken}) THEN 'broken'
        WHEN {is_header} THEN 'skip'
        -- Comparing first characters spares most rows the regular expressions.
        WHEN ascii(coalesce({second_cell}, '')) NOT BETWEEN ascii('0') AND ascii('9')
            AND ascii(coalesce({second_cell}, '')) < ascii('A') AND regexp_matches(concat({later_cells}), '^[-=\s]*$')
            THEN if(regexp_matches(concat(c0), '^[-=\s]*(#|\x1a|$)'), 'skip', 'note')
        WHEN ascii(c0) BETWEEN ascii('0') AND ascii('9') THEN 'data'
        WHEN regexp_full_match(c0, '(?i) *((grand )?totals?|sum):? *') THEN 'note'
        ELSE 'data'
    END AS kind
FROM read_csv(
    {path}, auto_detect = false, header = false, delim = {delimiter}, quote = '"', escape = '"', new_line = '\n',
    columns = {{{declared}, spare: 'VARCHAR'}}, null_padding = true, max_line_size = {max_line_bytes},
    parallel = {parallel} -- DuckDB cannot pad short rows in parallel when a quoted cell may hold a line break
)
