-- own(t): one monitor's rows of table t. In the `versioned` tables a null model version is read as '', as it is stored.
CREATE OR REPLACE TEMP MACRO own(t) AS TABLE
SELECT * EXCLUDE (monitor)
FROM query(
    'SELECT * '
    || if(list_contains({versioned}::VARCHAR[], t), 'REPLACE (coalesce(model_version, '''') AS model_version)', '')
    || ' FROM ' || t
)
WHERE monitor = {monitor}
