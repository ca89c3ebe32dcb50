"""The names of bands, and the band that a range such as 25-34 lies in."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise
from math import inf, nextafter

from fairmon.config.spelling import fold

# The name of a code such as 8888, as a printf format. Its wording makes it an unknown group.
CODE_NAME = "not known (%.12g)"
_NUMBER = r"(\d+(?:\.\d+)?)"


def band_names(edges: Sequence[float]) -> list[str]:
    shown = [f"{edge:.12g}" for edge in edges]
    return [f"under {shown[0]}", *(f"{low} to under {high}" for low, high in pairwise(shown)), f"{shown[-1]} or more"]


def code_name(code: float) -> str:
    return CODE_NAME % code


def band_of_range(text: str, edges: Sequence[float], starts: Collection[float] = ()) -> int | None:
    """The position of the band that holds the whole range, if there is one. It ends before any of `starts`."""
    if (bounds := _bounds(text)) is None:
        return None
    low, high = bounds
    first, last = (
        bisect_right(edges, low),
        (bisect_left if low < high and high in starts else bisect_right)(edges, high),
    )
    return first if first == last else None


def range_starts(texts: Iterable[str]) -> set[float]:
    return {bounds[0] for text in texts if (bounds := _bounds(text))}


def _bounds(text: str) -> tuple[float, float] | None:
    """The least and the greatest value of a range as people write it."""
    text = re.sub(r"[$€£%\s]|(?<=\d),(?=\d{3}\b)|years?|yrs?|old\b|^aged?", "", fold(text))
    if found := re.fullmatch(rf"\[?{_NUMBER}(?:[-\u2013\u2014]|to){_NUMBER}\]?", text):
        return float(found[1]), float(found[2])
    if found := re.fullmatch(rf"\[{_NUMBER}[-,]{_NUMBER}\)", text):
        return float(found[1]), nextafter(float(found[2]), -inf)
    if found := re.fullmatch(rf"(?:>=|≥){_NUMBER}|{_NUMBER}(?:\+|<=|(?:or|and)(?:more|over|older|above|up))", text):
        return float(found[1] or found[2]), inf
    if found := re.fullmatch(rf"(?:<=|≤){_NUMBER}|{_NUMBER}(?:or|and)(?:less|under|younger|below)", text):
        return -inf, float(found[1] or found[2])
    if found := re.fullmatch(rf"(?:<|under|below|lessthan){_NUMBER}", text):
        return -inf, nextafter(float(found[1]), -inf)
    if found := re.fullmatch(rf"(?:>|over|above|morethan|greaterthan){_NUMBER}", text):
        # Ranges are written in whole units, so the one above 74 starts at 75.
        return float(found[1]) + found[1].isdigit(), inf
    if found := re.fullmatch(_NUMBER, text):
        return float(found[1]), float(found[1])
    return None
