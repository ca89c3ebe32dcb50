"""Regression: scores and labels that are amounts."""
