"""Failures of a user's own suite."""
