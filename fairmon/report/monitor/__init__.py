"""The report of a monitor over a period, from the published tables."""
