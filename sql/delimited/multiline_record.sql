-- Over delimited/scan: for a record that spans lines, its cells joined again. That is left empty where it has too few
-- separators to be as many rows.
CASE
    WHEN NOT contains(concat({cells}), chr(10)) THEN NULL
    WHEN 2 * (len(string_split(concat({cells}), {delimiter})) - 1)
        < {n_separators} * (len(regexp_split_to_array(concat({cells}), '\n\s*')) - 1) THEN ''
    ELSE concat_ws({delimiter}, {cells})
END
