-- The column of the log that an incident of `input_shift` or `suite` is about.
ALTER TABLE incidents ADD COLUMN column_name VARCHAR;
ALTER TABLE withdrawn_incidents ADD COLUMN column_name VARCHAR;
