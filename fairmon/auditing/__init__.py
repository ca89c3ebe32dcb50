"""Verdicts on measurements, their pooling and disclosure, compliance tables, and `fairmon.audit()`."""
