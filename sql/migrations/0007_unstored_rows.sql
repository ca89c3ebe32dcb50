-- Rows that were read and are only counted. See fairmon/monitor/loading/unstored.py.
CREATE TABLE unstored_rows (monitor VARCHAR, source VARCHAR, file_id BIGINT, fate VARCHAR, mark VARCHAR, n BIGINT);
INSERT INTO unstored_rows
SELECT monitor, source, file_id, fate, '', n
FROM input_files UNPIVOT (n FOR fate IN (n_outside AS 'outside where', n_erased AS 'erased', n_expired AS 'expired'))
WHERE n > 0;
ALTER TABLE input_files ADD n_read BIGINT;
UPDATE input_files SET n_read = n_rows + n_outside;
ALTER TABLE input_files DROP n_outside;
ALTER TABLE input_files DROP n_erased;
ALTER TABLE input_files DROP n_expired;

-- See fairmon/monitor/loading/file_order.py and conflicts.py.
ALTER TABLE input_files ADD dated DOUBLE DEFAULT 0;
ALTER TABLE input_files ADD written DOUBLE DEFAULT 0;
UPDATE input_files SET written = coalesce(modified, 0);
ALTER TABLE input_files ADD conflicts STRUCT(file_id BIGINT, n BIGINT)[] DEFAULT [];

-- See fairmon/monitor/loading/lost_fields.py.
CREATE TABLE other_fields (monitor VARCHAR, file_id BIGINT, attribute VARCHAR, field VARCHAR, digests VARCHAR[]);
ALTER TABLE input_files ADD renamed VARCHAR;

-- See fairmon/monitor/labelled_share.py.
CREATE TABLE label_shortages (monitor VARCHAR, window_start TIMESTAMP, group_key VARCHAR);
