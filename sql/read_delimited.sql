-- From the lines below a header: one row for each, as text. `spare` catches a cell too many.
CREATE TEMP TABLE {table} AS
SELECT
    {kept},
    trim(spare) AS spare,
    CASE
        WHEN {is_header} THEN 'skip'
        WHEN trim(concat({later_cells})) = '' THEN if(regexp_matches(concat(c0), '^\s*(#|\x1a|$)'), 'skip', 'note')
        WHEN lower(trim(c0)) IN ('total', 'totals', 'total:', 'grand total', 'sum') THEN 'note'
        ELSE 'data'
    END AS kind
FROM read_csv(
    {path}, auto_detect = false, header = false, delim = {delimiter}, quote = '"', escape = '"', new_line = '\n',
    columns = {{{declared}, spare: 'VARCHAR'}}, null_padding = true, max_line_size = {max_line_bytes}
)
