"""Metrics and verdicts over any period, from the stored totals."""
