"""A monitor's rows: where an engine keeps them, and which of them count."""
