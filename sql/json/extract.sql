-- From JSON records: one row for each, with the wanted values and why the record cannot be used. One list of
-- pointers parses each record once.
CREATE TEMP TABLE {table} AS
SELECT
    {values}
    CASE {faults} END AS fault,
    if({keeps_record}, json, NULL) AS record
FROM (SELECT json, (json -> {pointers})::VARCHAR[] AS cells FROM {scan})
