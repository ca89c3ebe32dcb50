-- What keeps a verdict from following its interval at another tolerance. It is null in older rows.
ALTER TABLE check_results ADD COLUMN obstacle VARCHAR;

ALTER TABLE suite_results ADD COLUMN failing_groups VARCHAR[];
ALTER TABLE suite_results ADD COLUMN kwargs VARCHAR;

-- The names of all a file's columns, for a user's own suite.
ALTER TABLE input_files ADD COLUMN header VARCHAR[];

-- The windows that a user's own suite has seen. `cells` is a checksum of what it saw, and `suite` one of the suite.
CREATE TABLE validated_windows (
    monitor VARCHAR, window_start TIMESTAMP, n_rows BIGINT, cells BIGINT, suite VARCHAR, is_filling BOOLEAN
);

-- For each of those windows and each expectation, numbered from 1. `success` is null where it is undecided.
CREATE TABLE expectation_results (
    monitor VARCHAR, window_start TIMESTAMP, number INTEGER, expectation VARCHAR, column_name VARCHAR, severity VARCHAR,
    success BOOLEAN, cause VARCHAR, n_rows BIGINT, n_unexpected BIGINT
);
