"""Metrics and verdicts over any period, from the published totals."""

from fairmon.pooling.periods import Period, Pooled, pool

__all__ = ["Period", "Pooled", "pool"]
