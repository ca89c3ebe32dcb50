"""A user's own Great Expectations suite on a monitor's rows, and the folder in which results are kept."""
