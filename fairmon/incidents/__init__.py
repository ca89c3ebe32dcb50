"""Incidents: what the detectors find in the stored totals, under ids that last."""
