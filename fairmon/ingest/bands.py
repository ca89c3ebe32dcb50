"""Cut a number, such as age, into groups."""

from collections.abc import Sequence
from itertools import pairwise

from fairmon.sql import literal


def band_names(edges: Sequence[float]) -> list[str]:
    shown = [f"{edge:.12g}" for edge in edges]
    return [f"under {shown[0]}", *(f"{low} to under {high}" for low, high in pairwise(shown)), f"{shown[-1]} or more"]


def banded(number: str, text: str, edges: Sequence[float]) -> str:
    """SQL for a number's band. A cell that is no number, such as "Declined", stays as it is written."""
    *bounded, highest = map(literal, band_names(edges))
    cases = " ".join(f"WHEN {number} < {float(e)!r} THEN {name}" for e, name in zip(edges, bounded, strict=True))
    return f"CASE WHEN {number} IS NULL THEN {text} {cases} ELSE {highest} END"
