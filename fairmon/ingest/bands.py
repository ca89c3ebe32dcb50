"""Cut a number, such as age, into groups, and tell numbers from codes for "not known"."""

from collections.abc import Sequence

from fairmon.config.bands import CODE_NAME, band_names, band_of_range, range_starts
from fairmon.config.read_spec import ReadSpec
from fairmon.database import Connection, first_row
from fairmon.ingest.column_names import AGE, words
from fairmon.ingest.numbers import is_unread, number, plain_number, refuse_limits_in_percent, refuse_unclear_point
from fairmon.ingest.source import Column, Source
from fairmon.ingest.value_rules import ValueRule
from fairmon.sql import literal, literals

# What surveys and registers write for "not known".
_HIGH_CODES = [float(digit * length) for digit in "789" for length in range(3, 10)]
_HIGH_CODES += [float("9" * length + last) for last in "678" for length in range(2, 9)]
_LOW_CODES = [*map(float, range(-9, 0)), *(-float(digit * length) for digit in "789" for length in range(2, 10))]
_FAR_CODES = [*_HIGH_CODES, *(code for code in _LOW_CODES if code < -9)]
_TIMES_HIGHER = 5
_MOST_RANGES = 1000


def banded(
    connection: Connection, source: Source, column: Column, edges: Sequence[float], spec: ReadSpec
) -> tuple[str, list[ValueRule]]:
    """SQL for each cell's band.

    A range, such as 25-34 or 90+, goes in the band that holds all of it, and is unusable if none does. A code such as
    8888 becomes an unknown group. A word, such as "Declined", stays as it is written.
    """
    refuse_unclear_point(connection, source, column, spec.decimal)
    value = plain_number(column)
    has_words = "false" if column.is_numeric else f"bool_or({is_unread(column, value)})"
    *extremes, is_worded = first_row(
        connection, f"SELECT min({value}), max({value}), {has_words} FROM {source.relation}"
    )
    if is_worded or spec.decimal == ",":
        value = number(connection, source, column, spec.decimal)
        refuse_limits_in_percent(connection, source, column, value, edges)
        extremes = [*first_row(connection, f"SELECT min({value}), max({value}) FROM {source.relation}")]
    names, cases = band_names(edges), []
    may_have_codes = spec.band_codes or any(end in _HIGH_CODES or end < 0 for end in extremes if end is not None)
    if may_have_codes:
        is_code = _is_code(connection, source, column, value, edges, spec)
        cases.append(f"WHEN {is_code} THEN printf({literal(CODE_NAME)}, {value})")
    # In single precision, 0.7 is a little under the double 0.7.
    limits = (f"'{float(edge)!r}'::{'FLOAT' if column.type == 'FLOAT' else 'DOUBLE'}" for edge in edges)
    cases += [f"WHEN {value} < {limit} THEN {literal(name)}" for limit, name in zip(limits, names, strict=False)]
    cases.append(f"WHEN {value} NOT NULL THEN {literal(names[-1])}")
    ranges, rules = _place_ranges(connection, source, column, value, edges) if is_worded else ({}, [])
    cases += [f"WHEN {column.text} = {literal(text)} THEN {literal(names[band])}" for text, band in ranges.items()]
    return f"CASE {' '.join(cases)} ELSE {column.text} END", rules


def _is_code(
    connection: Connection, source: Source, column: Column, value: str, edges: Sequence[float], spec: ReadSpec
) -> str:
    """SQL for a number that stands for "not known".

    A code lies far beyond every other value. Or it is negative in a column that otherwise is not, unless 0, -1, -2
    and -3 show a scale that runs on below zero. No age is negative.
    """

    def among(numbers: Sequence[float]) -> str:
        return f"{value} IN ({', '.join(map(repr, numbers))})" if numbers else "false"

    is_plain = f"NOT {among([*spec.band_codes, *_HIGH_CODES, *_LOW_CODES])}"
    *extremes, n_steps_down = first_row(
        connection,
        f"SELECT min({value}) FILTER ({is_plain}), max({value}) FILTER ({is_plain}), "
        f"count(DISTINCT {value}) FILTER ({among([0, -1, -2, -3])}) FROM {source.relation}",
    )
    rest = [found for found in (*extremes, *edges) if found is not None]
    far = _TIMES_HIGHER * max(map(abs, rest))
    codes = [*spec.band_codes, *(code for code in _FAR_CODES if abs(code) > far)]
    is_never_negative = edges[0] > 0 and (bool(words(column.name) & AGE) or (min(rest) >= 0 and n_steps_down < 4))
    return f"({among(codes)} OR ({is_never_negative} AND {value} < 0)) AND NOT {among(spec.known_numbers)}"


def score_code_rules(
    connection: Connection, source: Source, column: Column, value: str, spec: ReadSpec, role: str
) -> list[ValueRule]:
    """Against a raw score or an amount such as 9999, far from the others. Many scales end at 999, so it is no code."""
    codes = [code for code in _FAR_CODES if abs(code) > 999 and code not in spec.known_numbers]
    is_code = f"(abs({value}) > 999 AND list_contains({codes}, {value}))"
    if not source.has_row(connection, is_code):
        return []
    source.needs_one_file()
    (largest,) = first_row(connection, f"SELECT max(abs({value})) FROM {source.relation} WHERE NOT {is_code}")
    is_far = f"{is_code} AND abs({value}) > {_TIMES_HIGHER * max(largest or 0, abs(spec.threshold or 0))}"
    advice = f"Leave those rows out with --where (where), or say that it is a real {role} with --known (known)."
    return [ValueRule(column, is_far, f'far from the other {role}s, like a code for "no {role}"', advice)]


def _place_ranges(
    connection: Connection, source: Source, column: Column, value: str, edges: Sequence[float]
) -> tuple[dict[str, int], list[ValueRule]]:
    """The position of each range's band, and a rule against any other text with digits."""
    has_digits = f"{is_unread(column, value)} AND regexp_matches({column.text}, '\\d')"
    texts = connection.execute(
        f"SELECT DISTINCT {column.text} FROM {source.relation} WHERE {has_digits} ORDER BY ALL LIMIT {_MOST_RANGES}"
    ).fetchall()
    starts = range_starts(text for (text,) in texts)
    placed = {text: band for (text,) in texts if (band := band_of_range(text, edges, starts)) is not None}
    if len(placed) == len(texts) < _MOST_RANGES:
        return placed, []
    is_unplaced = f"{has_digits} AND NOT list_contains({literals(placed)}::VARCHAR[], {column.text})"
    advice = "Put the edges where its ranges start, or leave out --band (bands) to keep its values as groups."
    return placed, [ValueRule(column, is_unplaced, "neither a number nor a range within one band", advice)]
