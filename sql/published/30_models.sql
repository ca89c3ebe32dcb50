-- From the store: retrained models, how they were judged, and what became of them.
CREATE TABLE published.models AS
SELECT * EXCLUDE (trial) REPLACE ({folder} || artifact AS artifact)
FROM shown(models)
ORDER BY monitor, version;

CREATE TABLE published.model_checks AS FROM model_checks ORDER BY monitor, version, rowid;

CREATE TABLE published.model_events AS SELECT * EXCLUDE (newest_window) FROM model_events ORDER BY monitor, rowid;

CREATE TABLE published.retrainings AS FROM shown(retrainings) ORDER BY monitor, started_at;
