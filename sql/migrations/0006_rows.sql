-- The account of rows: see fairmon/ingest/fates.py. `source` is a role, such as labels.
CREATE TABLE row_counts (monitor VARCHAR, source VARCHAR, fate VARCHAR, n BIGINT);
