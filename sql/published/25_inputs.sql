-- From the store: how far each kept feature is watched, and how often it is missing. No value of one is published.
CREATE TABLE published.input_coverage AS FROM input_coverage;

CREATE TABLE published.input_cells AS SELECT * EXCLUDE (place) FROM shown(input_cells);
