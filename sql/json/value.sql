-- Two items of json/extract: a value as text, and whether it was a number, which is null if the field is absent.
CASE
    WHEN NOT starts_with({cell}, '"') THEN nullif({cell}, 'null')
    WHEN ends_with({cell}, {mark} || '"') THEN {cell}[2:-3]
    WHEN contains({cell}, '\') THEN {cell} ->> '$'
    ELSE {cell}[2:-2]
END AS {text},
ascii({cell}) BETWEEN ascii('-') AND ascii('9') OR ends_with({cell}, {mark} || '"') AS {was_number},
