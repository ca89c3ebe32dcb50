-- shown(t): the store's table t as it is published. In the `versioned` tables the model version '' becomes null.
CREATE OR REPLACE TEMP MACRO shown(t) AS TABLE
FROM query(
    'SELECT * '
    || if(list_contains({versioned}, t), 'REPLACE (nullif(model_version, '''') AS model_version)', '')
    || ' FROM ' || t
)
