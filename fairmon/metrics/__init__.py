"""Exact calibration and parity metrics. This package imports only array libraries."""

from fairmon.metrics.functions import ecce, ecce_mad, ecce_pvalue, kce, msce

__all__ = ["ecce", "ecce_mad", "ecce_pvalue", "kce", "msce"]
