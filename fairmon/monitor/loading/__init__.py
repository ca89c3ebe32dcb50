"""Bring the stored rows up to date with the sources."""
