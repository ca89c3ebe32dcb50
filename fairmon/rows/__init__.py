"""A monitor's rows: how they are read, where an engine keeps them, and which of them count."""
