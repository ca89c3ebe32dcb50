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
