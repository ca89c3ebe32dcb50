-- An expression: a cell as JSON, if it is in Python's notation, in which pandas writes lists and dicts to CSV.
CASE
    -- NumPy writes an array of numbers without commas, and may end one with a point, as in [1.  0.5].
    WHEN regexp_full_match({cell}, '\[[\[\]\s\d.e+-]*\]')
    THEN regexp_replace(
        regexp_replace(regexp_replace({cell}, '(\[)\s+|\s+(\])', '\1\2', 'g'), '\s+', ',', 'g'), '\.(\D)', '.0\1', 'g'
    )
    -- A list of NumPy's numbers names the type of each.
    WHEN starts_with({cell}, '[np.float')
    THEN replace(regexp_replace({cell}, 'np\.float\d+\(([^)]*)\)', '\1', 'g'), 'nan', 'null')
    WHEN regexp_matches({cell}, '''|None|True|False') AND NOT json_valid({cell})
    THEN array_to_string(
        list_transform(
            regexp_extract_all({cell}, '"(?:[^"\\]|\\.)*"|''(?:[^''\\]|\\.)*''|\w+|(?s:.)'),
            lambda token: CASE
                WHEN len(token) > 1 AND starts_with(token, '''')
                THEN '"' || replace(replace(token[2:-2], '\''', ''''), '"', '\"') || '"'
                WHEN token IN ('True', 'False') THEN lower(token)
                WHEN token IN ('None', 'nan') THEN 'null'
                ELSE token
            END
        ),
        ''
    )
    ELSE {cell}
END
