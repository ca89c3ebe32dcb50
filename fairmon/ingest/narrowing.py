"""Apply `where`."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import duckdb

from fairmon.config.read_spec import ReadSpec
from fairmon.database import Connection, first_row, headline
from fairmon.errors import InputError, suggestion
from fairmon.ingest.column_names import VERSION, words
from fairmon.ingest.nested.where_paths import paths_in, with_paths_quoted
from fairmon.ingest.numbers import is_missing, is_unread, natural, number, refuse_limits_in_percent
from fairmon.ingest.source import Column, Source, Wanted, outer_names
from fairmon.ingest.times import any_date, holds_dates
from fairmon.sql import identifier, literal
from fairmon.text import listing, plural

# The fault of a row that does not match, when such rows are kept.
OUTSIDE = "outside where"
_ENDS_IN_YEAR = re.compile(r"(?!\d{4}).*[-/. ](19|20)\d\d")
_LIMIT_WITH_ZONE = re.compile(r"\d:\d\d(\.\d+)? ?[-+A-Za-z][^']*'")


class Narrowed(NamedTuple):
    inside: Source
    outside: Source
    # With no `where`, rows are not counted.
    n_inside: int = 0
    n_outside: int = 0


def narrowed(connection: Connection, source: Source, wanted: Wanted, spec: ReadSpec) -> Narrowed:
    """Split the rows by `where`, which sees columns under their own names, with numbers and dates as such.

    The connection takes the zone of `timezone`, so that limits, `hour()` and `now()` are all on that clock.
    """
    if not spec.where:
        return Narrowed(source, replace(source, relation=f"(FROM {source.relation} LIMIT 0)"))
    # Beside a time with no zone, DuckDB would drop a limit's offset.
    has_clock = spec.timezone != "UTC" or bool(_LIMIT_WITH_ZONE.search(spec.where))
    if has_clock:
        connection.execute(f"SET SESSION TimeZone = {literal(spec.timezone)}")
    columns, selected = [], [f"{source.row_number} AS _row_number", f"{source.fault} AS _fault"]
    selected += [f"{source.is_unread or 'true'} AS _is_unread", f"{source.line_number or 'NULL'} AS _line"]
    for k, column in enumerate(source.columns):
        carried, renamed = column.aliased(f"_column_{k}")
        columns.append(renamed)
        if column.name in wanted:
            selected += carried
    bad_dates, named = [], _named_in(spec.where, source, wanted)
    where = _with_paths_as_columns(connection, spec.where, source, named)
    for column in named:
        if column.is_time:
            needs_reading = has_clock and column.type != "DATE"
        else:
            needs_reading = wanted.is_compared_with_date(column.name) or holds_dates(connection, source, column)
        if needs_reading:
            moment = any_date(connection, source, column, spec.date_order)
            value = moment.instant if has_clock else moment.value
            if source.has_row(connection, unread := is_unread(column, value)):
                bad_dates.append(f"WHEN {unread} THEN {literal(f'{column.name} is not a time that can be read')}")
        elif column.type == "VARCHAR" and wanted.is_compared_with_version(column.name):
            value = column.trimmed
        else:
            value = _as_compared(connection, source, column, wanted, spec)
        selected.append(f"{value} AS {identifier(column.name)}")
    selected += [f"CASE {' '.join(bad_dates)} END AS _bad_date"] if bad_dates else []
    # A line that cannot be read may be one that matches.
    rows, matches = f"(SELECT {', '.join(selected)} FROM {source.relation})", f"_fault NOT NULL OR ({where}\n)"
    if source.is_unread:
        matches = f"coalesce(({where}\n), _fault NOT NULL) OR (_fault NOT NULL AND _is_unread)"
    if bad_dates:
        fault = f"coalesce(_fault, if(({where}\n) IS NULL, _bad_date, NULL))"
        rows = f"(SELECT * REPLACE ({fault} AS _fault) FROM {rows})"
    relation = f"(FROM {rows} WHERE {matches})"
    try:
        duckdb.SQLExpression(f"({where}\n)")
        n_kept, n_faults = first_row(connection, f"SELECT count(*), count(_fault) FROM {relation}")
    except duckdb.Error as error:
        hint = ""
        if unknown := re.search(r'Referenced column "(.*)"', headline(error)):
            hint = f" {suggestion(unknown[1], (column.name for column in columns))} Text takes 'single quotes'."
        raise InputError(f"{source.name}: where {spec.where!r} cannot be applied. {headline(error)}{hint}") from error
    if bad_dates and n_faults and not wanted.lenient:
        n_faults, fault = first_row(
            connection, f"SELECT count(*), min(_fault) FROM {relation} WHERE _fault = _bad_date"
        )
        if n_faults:
            raise InputError(f"{source.name}: where cannot be applied to {plural(n_faults, 'row')}, as {fault}.")
    (n_rows,) = first_row(connection, f"SELECT count(*) FROM {source.relation}")
    inside = replace(source, relation=relation, columns=columns, row_number="_row_number", fault="_fault")
    outside = replace(inside, relation=f"(FROM {rows} WHERE ({matches}) IS NOT TRUE)")
    return Narrowed(inside, outside, n_kept, n_rows - n_kept)


def _with_paths_as_columns(connection: Connection, where: str, source: Source, named: list[Column]) -> str:
    for path in paths_in(where):
        # Past a plain value, a step such as [1] is SQL's own.
        is_plain = any(source.has(outer) and not source.fields_of(outer) for outer in outer_names(path))
        if not (source.has(path) or is_plain) and source.describe_inside(path):
            source.column(path, "where")
    names = {column.name.lower(): column.name for column in named}
    return with_paths_quoted(connection, where, lambda path: names.get(path.lower()))


def _as_compared(connection: Connection, source: Source, column: Column, wanted: Wanted, spec: ReadSpec) -> str:
    if column.type != "VARCHAR":
        return column.sql
    if source.has_row(connection, f"regexp_full_match({column.text}, '-?[1-9]\\d{{15,}}')"):
        whole = f"if(regexp_full_match({column.key}, '-?\\d+'), TRY_CAST({column.key} AS HUGEINT), NULL)"
        if not source.has_row(connection, is_unread(column, whole)):
            return whole
    if limits := wanted.numeric_limits(column.name):
        # Here 07 is no code.
        value = number(connection, source, column, spec.decimal)
        if not source.has_row(connection, is_unread(column, value)):
            refuse_limits_in_percent(connection, source, column, value, limits)
            return value
    text_limits = wanted.text_limits(column.name)
    # As a number, the version 2.10 would come before 2.9.
    is_version = text_limits and words(column.name) & VERSION
    if not is_version and (value := natural(connection, source, column, spec.decimal)) != column.trimmed:
        return value
    for limit in text_limits:
        _refuse_order_of_alphabet(connection, source, column, limit)
    # As in a group, letter case makes no other value.
    return f"({column.trimmed}) COLLATE NOCASE"


def _refuse_order_of_alphabet(connection: Connection, source: Source, column: Column, limit: str) -> None:
    is_other = f"NOT {is_missing(column)} AND NOT regexp_full_match({column.trimmed}, {literal(_shape(limit))}, 'i')"
    if _ENDS_IN_YEAR.fullmatch(limit) or source.has_row(connection, is_other):
        raise InputError(
            f"{source.name}: where would compare {column.name!r} with {limit!r} by the alphabet, which may not be "
            "their order. List the values that you want with IN, or write a date as in '2025-01-31'."
        )


def _shape(limit: str) -> str:
    """A pattern for the texts that the alphabet puts in order with it, such as 09:30:15 with 17:00, or C2 with B."""
    pattern = re.sub(r"\d", r"\\d", re.sub(r"([^\w\s])", r"\\\1", limit))
    pattern = re.sub(r"^[A-Za-z](?![A-Za-z])", r"\\pL", pattern)
    return pattern + (r"([^\d\pL]\PL*)?" if limit[-1:].isdigit() else r"\PL*")


def _named_in(where: str, source: Source, wanted: Wanted) -> list[Column]:
    """The columns that `where` uses. SQL ignores letter case, so an exact spelling must choose among any alike."""
    alike = defaultdict(list)
    code = re.sub(r"'[^']*'", "", where)
    for column in source.columns:
        if wanted.in_where(column.name) or column.name.lower() in map(str.lower, paths_in(where)):
            alike[column.name.lower()].append(column)
    named = []
    for columns in alike.values():
        if len(columns) > 1:
            word = rf"(?<!\w){re.escape(columns[0].name)}(?!\w)"
            spellings = set(re.findall(word, code, re.IGNORECASE))
            exact = [column for column in columns if {column.name} == spellings]
            if spellings and len(exact) != 1:
                names = listing(column.name for column in columns)
                raise InputError(f"{source.name}: where cannot tell the columns {names} apart. Rename one.")
            columns = exact
        named += columns
    return named
