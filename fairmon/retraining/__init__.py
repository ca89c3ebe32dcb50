"""Fit a group-robust model for an open incident, and judge it on later rows."""
