-- From the store: what people did about incidents, and who was told what.
CREATE TABLE published.incident_actions AS FROM incident_actions ORDER BY monitor, number;

CREATE TABLE published.alerts AS SELECT * EXCLUDE (causes) FROM alerts ORDER BY monitor, number;

-- A URL's hash would let a reader test guesses at its password.
CREATE TABLE published.deliveries AS SELECT * EXCLUDE (receiver_key) FROM outbox;

CREATE TABLE published.last_runs AS SELECT * EXCLUDE (n_windows) FROM last_runs ORDER BY monitor;
