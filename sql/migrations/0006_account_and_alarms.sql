-- The account of rows: see fairmon/ingest/fates.py. `source` is a role, such as labels.
CREATE TABLE row_counts (monitor VARCHAR, source VARCHAR, fate VARCHAR, n BIGINT);
CREATE TABLE unknown_groups (monitor VARCHAR, attribute VARCHAR, value VARCHAR);

-- See fairmon/monitor/loading/ledger.py. A monitor's next run fills these in for the files that it has read before.
ALTER TABLE input_files ADD shown_path VARCHAR DEFAULT '';
ALTER TABLE input_files ADD is_deleted BOOLEAN DEFAULT false;
ALTER TABLE input_files ADD may_be_replaced BOOLEAN DEFAULT false;
ALTER TABLE input_files ADD first_time TIMESTAMP;
ALTER TABLE input_files ADD last_time TIMESTAMP;
ALTER TABLE input_files ADD is_counted BOOLEAN DEFAULT true;
ALTER TABLE input_files ADD n_outside BIGINT DEFAULT 0;
ALTER TABLE input_files ADD n_erased BIGINT DEFAULT 0;
ALTER TABLE input_files ADD n_expired BIGINT DEFAULT 0;
ALTER TABLE input_files ADD n_stored BIGINT DEFAULT 0;
ALTER TABLE input_files ADD fates STRUCT(fate VARCHAR, n BIGINT)[] DEFAULT [];
INSERT INTO settings SELECT DISTINCT monitor, 'ledger', 'first release' FROM input_files;

ALTER TABLE quarantine ADD model_version VARCHAR;
-- Predictions that are sound themselves, and were rejected for their row in this source.
ALTER TABLE join_coverage ADD n_rejected BIGINT DEFAULT 0;

ALTER TABLE returning_people ADD inflation_all_versions DOUBLE;
ALTER TABLE returning_people ADD most_rows_all_versions BIGINT;

-- See fairmon/monitor/erased.py. `monitor` is where the key was erased first.
ALTER TABLE erased ADD reach VARCHAR DEFAULT 'first release';

-- An incident can last across model versions, and says when it has no current evidence.
ALTER TABLE incidents ADD COLUMN model_versions VARCHAR[];
ALTER TABLE incidents ADD COLUMN awaiting_evidence VARCHAR;
UPDATE incidents SET model_versions = if(kind = 'silence', [], [model_version]);
ALTER TABLE withdrawn_incidents ADD COLUMN model_versions VARCHAR[];
ALTER TABLE withdrawn_incidents ADD COLUMN awaiting_evidence VARCHAR;
UPDATE withdrawn_incidents SET model_versions = if(kind = 'silence', [], [model_version]);

-- The groups with rows lately that prediction_shift cannot watch yet. See fairmon.incidents.baselines.
CREATE TABLE missing_baselines (monitor VARCHAR, attributes VARCHAR[], group_values VARCHAR[]);

-- What the detectors knew after some windows, so that a run need not start from the first. It can be emptied at any time.
-- See fairmon.incidents.checkpoints.
CREATE OR REPLACE TABLE detector_states (
    monitor VARCHAR, lane VARCHAR, position BIGINT, window_start TIMESTAMP, settings VARCHAR, inputs VARCHAR,
    episodes VARCHAR, cells VARCHAR, arrays BLOB
);

-- Hashes of the addresses that have accepted an alert, for a URL that has several.
ALTER TABLE outbox ADD COLUMN accepted_by VARCHAR[];

-- The configuration file that the monitor last ran from, and the Prometheus file that it then had.
ALTER TABLE last_runs ADD COLUMN config VARCHAR;
ALTER TABLE last_runs ADD COLUMN prometheus_file VARCHAR;

-- What is open on a paging service. A page is closed under the key that opened it, once its last subject is over.
CREATE TABLE open_pages (
    monitor VARCHAR, receiver_key VARCHAR, subject VARCHAR, page_key VARCHAR, is_from_first_release BOOLEAN
);

-- The first release kept no such list. It opened a page for each alarm that it sent, summaries included.
INSERT INTO open_pages
WITH unfinished AS (
    SELECT monitor, subject FROM alerts GROUP BY ALL
    HAVING arg_max(kind, number) IN ('opened', 'reopened', 'worsened', 'unmuted', 'failed')
    UNION
    SELECT monitor, subject FROM alerts JOIN outbox USING (monitor, alert_id)
    WHERE status = 'waiting' AND kind IN ('resolved', 'withdrawn', 'recovered')
)
SELECT DISTINCT sent.monitor, receiver_key, unfinished.subject, 'fairmon/' || sent.monitor || '/' || sent.subject, true
FROM (FROM alerts JOIN outbox USING (monitor, alert_id) WHERE status = 'delivered') AS sent
JOIN unfinished ON unfinished.monitor = sent.monitor AND CASE
    WHEN sent.kind = 'summary' THEN contains(sent.body, 'Incident ' || unfinished.subject || ':')
    WHEN sent.kind = 'model failed' THEN unfinished.subject = 'retraining'
    ELSE sent.kind IN ('opened', 'reopened', 'worsened', 'unmuted', 'failed') AND sent.subject = unfinished.subject
END;

-- How each monitor stood after its last run. See fairmon/monitor/assessment.py.
CREATE TABLE recent_verdicts (
    monitor VARCHAR, model_version VARCHAR, first_window TIMESTAMP, last_window TIMESTAMP, check_name VARCHAR,
    attributes VARCHAR[], group_values VARCHAR[], status VARCHAR, observed DOUBLE, ci_low DOUBLE, ci_high DOUBLE,
    tolerance DOUBLE, n BIGINT, cause VARCHAR, reason VARCHAR, group_rank INTEGER
);
CREATE TABLE detectable_drifts (
    monitor VARCHAR, check_name VARCHAR, attributes VARCHAR[], group_values VARCHAR[], rows_per_month DOUBLE,
    n_people BIGINT, smallest DOUBLE, is_ratio BOOLEAN, tolerance DOUBLE
);
CREATE TABLE blind_spots (monitor VARCHAR, cause VARCHAR, checks VARCHAR[], is_blinding BOOLEAN, text VARCHAR);

-- What the gate needs to judge a model again. `held_out_share` of the people were kept out of its training rows.
ALTER TABLE models ADD COLUMN onset_window TIMESTAMP;
ALTER TABLE models ADD COLUMN held_out_share DOUBLE DEFAULT 0;
ALTER TABLE models ADD COLUMN accepted_inputs VARCHAR[] DEFAULT [];

-- `outcome` can also be 'held': these inputs had broken, and `reason` says how and for whom.
ALTER TABLE retrainings ADD COLUMN broken_inputs VARCHAR[] DEFAULT [];
ALTER TABLE retrainings ADD COLUMN reason VARCHAR;

-- The earlier gate could pass a model that had learnt a broken input, so a candidate that it passed is judged again.
UPDATE models
SET gate = 'undecided', trial = struct_update(trial, n_last := 0),
    reason = 'An earlier fairmon passed it with fewer tests, and that verdict no longer counts.'
WHERE status = 'candidate' AND gate = 'passed';
