"""Cut a number, such as age, into groups."""

import re
from bisect import bisect_right
from collections.abc import Collection, Sequence
from itertools import pairwise
from math import inf, nextafter

from fairmon.config.spelling import fold
from fairmon.database import Connection, first_row
from fairmon.ingest.numbers import plain_number
from fairmon.ingest.source import Column, Source
from fairmon.ingest.value_rules import ValueRule
from fairmon.sql import literal, literals

# What surveys and registers write for "not known". One counts as a code only when it lies far from every other value.
_HIGH_CODES = [float(digit * length) for digit in "789" for length in range(3, 10)]
_LOW_CODES = [-float(digit * length) for digit in "1789" for length in range(1, 6)]
_TIMES_HIGHER, _LEAST_ABOVE_LOW_CODES = 5, 10
_MOST_RANGES = 1000
_NUMBER = r"(\d+(?:\.\d+)?)"


def band_names(edges: Sequence[float]) -> list[str]:
    shown = [f"{edge:.12g}" for edge in edges]
    return [f"under {shown[0]}", *(f"{low} to under {high}" for low, high in pairwise(shown)), f"{shown[-1]} or more"]


def banded(
    connection: Connection,
    source: Source,
    column: Column,
    number: str,
    edges: Sequence[float],
    codes: Collection[float],
) -> tuple[str, list[ValueRule]]:
    """SQL for each cell's band, given SQL for its number.

    A range, such as 25-34 or 90+, goes in the band that holds all of it, and is unusable if none does. A code such as
    8888 becomes an unknown group. A word, such as "Declined", stays as it is written.
    """
    names, rules = band_names(edges), []
    cases = []
    if codes := [*codes, *_evident_codes(connection, source, number, edges, codes)]:
        cases.append(f"WHEN {number} IN ({', '.join(map(repr, codes))}) THEN printf('not known (%.12g)', {number})")
    cases += [f"WHEN {number} < {float(edge)!r} THEN {literal(name)}" for edge, name in zip(edges, names, strict=False)]
    cases.append(f"WHEN {number} NOT NULL THEN {literal(names[-1])}")
    if column.is_numeric or number == plain_number(column):
        return f"CASE {' '.join(cases)} ELSE {column.text} END", []
    has_digits = f"{number} IS NULL AND regexp_matches({column.text}, '^[^#]*\\d')"
    texts = connection.execute(
        f"SELECT DISTINCT {column.text} FROM {source.relation} WHERE {has_digits} ORDER BY ALL LIMIT {_MOST_RANGES}"
    ).fetchall()
    placed = {text: band for (text,) in texts if (band := _band_of_range(text, edges)) is not None}
    cases += [f"WHEN {column.text} = {literal(text)} THEN {literal(names[band])}" for text, band in placed.items()]
    if len(placed) < len(texts):
        is_unplaced = f"{has_digits} AND NOT list_contains({literals(placed)}::VARCHAR[], {column.text})"
        advice = "Put the edges where its ranges start, or leave out --band (bands) to keep its values as groups."
        rules.append(ValueRule(column, is_unplaced, "neither a number nor a range within one band", advice))
    return f"CASE {' '.join(cases)} ELSE {column.text} END", rules


def _evident_codes(
    connection: Connection, source: Source, number: str, edges: Sequence[float], named: Collection[float]
) -> list[float]:
    values = f"(SELECT {number} AS value FROM {source.relation})"
    suspects = [*named, *_HIGH_CODES, *_LOW_CODES]
    if not set(first_row(connection, f"SELECT min(value), max(value) FROM {values}")) & set(suspects):
        return []
    lowest, highest = first_row(
        connection, f"SELECT min(value), max(value) FROM {values} WHERE value NOT IN ({', '.join(map(repr, suspects))})"
    )
    rest = [value for value in (lowest, highest, *edges) if value is not None]
    high = [code for code in _HIGH_CODES if code > _TIMES_HIGHER * max(rest)]
    return [*high, *_LOW_CODES] if min(rest) >= _LEAST_ABOVE_LOW_CODES else high


def _band_of_range(text: str, edges: Sequence[float]) -> int | None:
    """The position of the band that holds the whole range, if there is one."""
    if (bounds := _bounds(text)) is None:
        return None
    first, last = (bisect_right(edges, bound) for bound in bounds)
    return first if first == last else None


def _bounds(text: str) -> tuple[float, float] | None:
    """The least and the greatest value of a range as people write it."""
    text = re.sub(r"[$€£\s]|(?<=\d),(?=\d{3}\b)|years?|yrs?|old\b|^aged?", "", fold(text))
    if found := re.fullmatch(rf"\[?{_NUMBER}(?:[-\u2013\u2014]|to){_NUMBER}\]?", text):
        return float(found[1]), float(found[2])
    if found := re.fullmatch(rf"(?:>=|≥){_NUMBER}|{_NUMBER}(?:\+|(?:or|and)(?:more|over|older|above|up))", text):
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
