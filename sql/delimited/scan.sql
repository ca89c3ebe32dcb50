-- The lines below a header, as text. `spare` catches a cell too many.
read_csv(
    {path}, auto_detect = false, header = false, delim = {delimiter}, quote = '"', escape = '"', new_line = '\n',
    columns = {{{declared}, spare: 'VARCHAR'}}, null_padding = true, max_line_size = {max_line_bytes},
    parallel = {parallel} -- DuckDB cannot pad short rows in parallel when a quoted cell may hold a line break
)
