"""Fit a new model for an open incident, and judge it on later rows."""
