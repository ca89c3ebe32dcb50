-- From the store: retrained models.
CREATE TABLE published.models AS
SELECT * REPLACE ({folder} || artifact AS artifact) FROM models ORDER BY monitor, version;
