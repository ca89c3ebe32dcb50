"""A control's cells, read alike for an audit and a monitor. A stray word changes no other cell."""

from dataclasses import replace

from fairmon.config.read_spec import ReadSpec
from fairmon.database import Connection
from fairmon.ingest.numbers import is_missing, is_unread, number
from fairmon.ingest.source import Column, Source
from fairmon.ingest.times import any_date, holds_dates

# Stands for a control of a row that the source `features` does not have yet. Unicode reserves it for such a use.
NOT_ARRIVED = "\ufdd1"
_SIGNS = "\\s\\pZ$€£"
_WRITTEN_NUMBER = (
    f"[-+\u2212{_SIGNS}]*[.,]?\\d[\\d.,''\u2019\\s\\pZ]*([eE][-+]?\\d+)?[%{_SIGNS}]*|[-+]?(?i:inf|infinity)"
)


def control_value(connection: Connection, source: Source, column: Column, spec: ReadSpec) -> str:
    """SQL for numbers or times if that is all it holds. Otherwise for text, with any of those in their plain form."""
    if column.type != "VARCHAR":
        return column.text if column.type.endswith("]") or column.type.startswith("MAP") else column.sql
    text = column.trimmed
    # Most columns of numbers need no searching.
    is_plain = f"regexp_full_match({column.text}, '-?(0|[1-9]\\d*)(\\.\\d+)?')"
    if not source.has_row(connection, f"NOT {is_plain}"):
        return number(connection, source, column, spec.decimal)
    if not source.has_row(connection, has_digit := f"regexp_matches({column.text}, '\\d')"):
        return text if source.has_row(connection, f"NOT {is_missing(column)}") else "NULL::VARCHAR"
    if holds_dates(connection, source, with_digits := _only(column, has_digit)):
        value = any_date(connection, source, with_digits, spec.date_order).value
    else:
        # Codes such as 007 stay text.
        is_number = f"regexp_full_match({text}, '{_WRITTEN_NUMBER}') AND NOT regexp_matches({text}, '^0\\d')"
        value = number(connection, source, _only(column, is_number), spec.decimal)
    if not source.has_row(connection, is_unread(column, value)):
        return value
    if not source.has_row(connection, f"{value} NOT NULL"):
        return text
    return f"if({is_missing(column)}, NULL, coalesce(({value})::VARCHAR, {text}))"


def _only(column: Column, condition: str) -> Column:
    """With every other cell blank."""
    return replace(column, sql=f"if({condition}, {column.sql}, NULL)")
