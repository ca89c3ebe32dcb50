"""Accumulate evidence over windows. Everything here is a pure function of the windows' totals."""
