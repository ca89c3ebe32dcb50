-- From the store: incidents, and those that were withdrawn.
CREATE TABLE published.incidents AS
SELECT * REPLACE (nullif(model_version, '') AS model_version) FROM incidents ORDER BY monitor, opened_window;

CREATE TABLE published.withdrawn_incidents AS
SELECT * REPLACE (nullif(model_version, '') AS model_version) FROM withdrawn_incidents ORDER BY monitor, withdrawn_at;
