-- From the store: retrained models, how they were judged, and what became of them.
CREATE TABLE published.models AS
SELECT * EXCLUDE (trial) REPLACE ({folder} || artifact AS artifact, nullif(model_version, '') AS model_version)
FROM models
ORDER BY monitor, version;

CREATE TABLE published.model_checks AS FROM model_checks ORDER BY monitor, version, rowid;

CREATE TABLE published.model_events AS SELECT * EXCLUDE (newest_window) FROM model_events ORDER BY monitor, rowid;

CREATE TABLE published.retrainings AS
SELECT * REPLACE (nullif(model_version, '') AS model_version) FROM retrainings ORDER BY monitor, rowid;
