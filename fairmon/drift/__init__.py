"""Accumulate evidence of miscalibration over windows. Everything here is a pure function of score-bin totals."""
