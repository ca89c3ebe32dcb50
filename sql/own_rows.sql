-- own(t): one monitor's rows of table t, as they are stored. It undoes what shown_rows.sql does to the `versioned` and
-- the `keyed` tables. Of the `narrowed` tables, it has only the rows that meet the condition `of_class`.
CREATE OR REPLACE TEMP MACRO own(t) AS TABLE
SELECT * EXCLUDE (monitor)
FROM query(
    'SELECT * '
    || if(list_contains({versioned}::VARCHAR[], t), 'REPLACE (coalesce(model_version, '''') AS model_version)', '')
    || ' FROM ' || if(list_contains({keyed}::VARCHAR[], t), '(' || {segment_in_key} || ' FROM ' || t || ')', t)
    || if(list_contains({narrowed}::VARCHAR[], t), ' WHERE ' || {of_class}, '')
)
WHERE monitor = {monitor}
