-- An upper-case date and time with no weekday, and with slashes between the parts of its date.
regexp_replace(
    regexp_replace(
        regexp_replace({text}, '^(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? ', ''),
        '(,? +|,? AT |T)(\d\d?:)', ' \2'
    ),
    '^(\w+)[-./, ]+(\w+)(?:[-./, ]+(\d+))?($| \d\d?:)', '\1/\2/\3\4'
).rtrim('/')
