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
