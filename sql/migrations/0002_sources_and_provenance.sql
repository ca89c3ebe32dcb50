-- The next run reads the sources and computes the results again, with their provenance.
DROP TABLE score_bins;
DELETE FROM settings;
DELETE FROM window_totals;
DELETE FROM group_metrics;
DELETE FROM check_results;

-- Sums that add up over windows. `state_` lists run TN, FP, FN, TP, then unlabelled rows with decision 0 and 1.
-- `_sums` lists hold the sums of w x, w² x and w² x². `bin_` lists have one entry for each score bin, over labelled
-- rows, except `bin_all_weight`. With raw scores, a bin's score is everyone's outcome rate at a row's score.
CREATE TABLE group_totals (
    monitor VARCHAR, model_version VARCHAR, window_start TIMESTAMP, attributes VARCHAR[], group_values VARCHAR[],
    mature BOOLEAN, n_people BIGINT, n_rejected BIGINT,
    state_rows BIGINT[], state_weight DOUBLE[], state_squares DOUBLE[],
    score_sums DOUBLE[], brier_sums DOUBLE[], log_loss_sums DOUBLE[],
    residual_squares DOUBLE, forecast_variance DOUBLE,
    bin_weight DOUBLE[], bin_positive DOUBLE[], bin_score DOUBLE[], bin_all_weight DOUBLE[]
);

-- For each crossing of all attributes: how much people with many rows, in any windows, multiply a mean's variance.
CREATE TABLE returning_people (
    monitor VARCHAR, model_version VARCHAR, group_values VARCHAR[], metric VARCHAR, inflation DOUBLE, most_rows BIGINT
);

ALTER TABLE windows ADD COLUMN mature BOOLEAN;
ALTER TABLE windows ADD COLUMN tolerance DOUBLE;
ALTER TABLE window_totals ADD COLUMN labellable_weight DOUBLE;
ALTER TABLE window_totals ADD COLUMN expired BOOLEAN DEFAULT false;

-- Each source of each monitor is a table in this schema: see fairmon/ingest/layout.py.
DROP SCHEMA logs CASCADE;
CREATE SCHEMA logs;
DROP TABLE files;

-- See fairmon/monitor/loading/ledger.py.
CREATE TABLE input_files (
    monitor VARCHAR, file_id BIGINT, source VARCHAR, path VARCHAR, status VARCHAR, run_id BIGINT, read_at TIMESTAMP,
    reading VARCHAR, size BIGINT, signature VARCHAR, modified DOUBLE, sha256 VARCHAR, n_rows BIGINT, first_row VARCHAR,
    columns VARCHAR[], cursor VARCHAR, is_repeat BOOLEAN
);

-- How many of a file's rows hold each label, decision and group value.
CREATE TABLE words (monitor VARCHAR, file_id BIGINT, stored VARCHAR, word VARCHAR, n BIGINT);

CREATE TABLE quarantine (monitor VARCHAR, file_id BIGINT, row_number BIGINT, reason VARCHAR, window_start TIMESTAMP);

CREATE TABLE runs (
    monitor VARCHAR, run_id BIGINT, run_at TIMESTAMP, fairmon_version VARCHAR,
    configuration VARCHAR, configuration_sha256 VARCHAR,
    n_files_read BIGINT, n_rows_read BIGINT, n_windows_computed BIGINT, n_faults BIGINT
);

-- For each window: the run that computed it, and how many of its rows each file gave something to.
CREATE TABLE provenance (
    monitor VARCHAR, model_version VARCHAR, window_start TIMESTAMP, run_id BIGINT, file_id BIGINT, n_rows BIGINT
);

CREATE TABLE join_coverage (
    monitor VARCHAR, model_version VARCHAR, window_start TIMESTAMP, source VARCHAR, n_rows BIGINT, n_matched BIGINT
);

CREATE TABLE joins (
    monitor VARCHAR, source VARCHAR, joined_by VARCHAR, n_source_rows BIGINT, problem VARCHAR
);

-- Salted digests of the ids and people that were erased, so that their rows are not read again.
CREATE TABLE erased (monitor VARCHAR, kind VARCHAR, digest VARCHAR);

CREATE TABLE erasures (monitor VARCHAR, erased_at TIMESTAMP, cause VARCHAR, n_keys BIGINT, n_rows BIGINT);

-- Under Spark: the warehouse folder that holds each file's rows.
CREATE TABLE row_folders (monitor VARCHAR, source VARCHAR, file_id BIGINT, folder VARCHAR);
