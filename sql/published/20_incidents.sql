-- From the store: incidents.
CREATE TABLE published.incidents AS
SELECT * REPLACE (nullif(model_version, '') AS model_version) FROM incidents ORDER BY monitor, opened_window;
