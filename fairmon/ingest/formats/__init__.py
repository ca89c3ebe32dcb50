"""One reader for each kind of file, and one for tables in memory."""
