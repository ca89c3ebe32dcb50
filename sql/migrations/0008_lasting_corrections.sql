-- See fairmon/monitor/loading/corrections.py.
ALTER TABLE input_files ADD has_corrections BOOLEAN DEFAULT false;
