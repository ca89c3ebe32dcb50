"""Turn measurements into `pass`, `fail` or `inconclusive`, with intervals that hold together at 95%."""
