"""Metrics and verdicts over any period, from the published totals."""

from fairmon.auditing.pooling.periods import Period, Pooled, pool

__all__ = ["Period", "Pooled", "pool"]
