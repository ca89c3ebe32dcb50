"""A control's cells, read alike for an audit and a monitor. A stray word changes no other cell."""

from dataclasses import replace

from fairmon.config.read_spec import ReadSpec
from fairmon.database import Connection, first_row
from fairmon.ingest.numbers import is_missing, is_unread, number
from fairmon.ingest.source import Column, Source
from fairmon.ingest.times import any_date, holds_dates
from fairmon.sql import literal

# Stands for a control of a row that the source `features` does not have yet. Unicode reserves it for such a use.
NOT_ARRIVED = "\ufdd1"
_SIGNS = "\\s\\pZ$€£"
_WRITTEN_NUMBER = (
    f"[-+(\u2212{_SIGNS}]*[.,]?\\d[\\d.,''\u2019\\s\\pZ]*([eE][-+]?\\d+)?[%){_SIGNS}]*|[-+]?(?i:inf|infinity)"
)
# Other letters beside a number may be a code, as in "ZIP 10001", or may scale it, as in "12k".
_CURRENCIES = (
    "AED AUD BRL CAD CHF CNY CZK DKK EUR GBP HKD HUF IDR ILS INR JPY KES KRW MXN NGN NOK NZD PHP PLN RON SAR SEK SGD "
    "THB USD ZAR kr zł"
)
_CURRENCY = f"(?i){_CURRENCIES.replace(' ', '|')}|(US|AU|CA|NZ|HK|[ACRS])?\\$|[€£¥₹₩₪₺]"
_NEARLY_ALL = 0.9


def control_value(connection: Connection, source: Source, column: Column, spec: ReadSpec) -> str:
    """SQL for numbers or times if that is all it holds. Otherwise for text, with any of those in their plain form."""
    if column.type != "VARCHAR":
        return column.text if column.type.endswith("]") or column.type.startswith("MAP") else column.sql
    text = column.trimmed
    # Most columns of numbers need no searching.
    is_plain = f"regexp_full_match({column.text}, '-?(0|[1-9]\\d*)(\\.\\d+)?')"
    if not source.has_row(connection, f"NOT {is_plain}"):
        return number(connection, source, column, spec.decimal)
    if not source.has_row(connection, _has_digit(column)):
        return text if source.has_row(connection, f"NOT {is_missing(column)}") else "NULL::VARCHAR"
    if holds_dates(connection, source, with_digits := _only(column, _has_digit(column))):
        value = any_date(connection, source, with_digits, spec.date_order).value
    else:
        amount = _without_currency(connection, source, column)
        # Codes such as 007 stay text.
        is_number = f"{_is_written_number(amount)} AND NOT regexp_matches({amount.trimmed}, '^0\\d')"
        value = number(connection, source, _only(amount, is_number), spec.decimal)
    if not source.has_row(connection, is_unread(column, value)):
        return value
    if not source.has_row(connection, f"{value} NOT NULL"):
        return text
    return f"if({is_missing(column)}, NULL, coalesce(({value})::VARCHAR, {text}))"


def _is_written_number(column: Column) -> str:
    return f"regexp_full_match({column.trimmed}, '{_WRITTEN_NUMBER}')"


def _without_currency(connection: Connection, source: Source, column: Column) -> Column:
    """Amounts such as 12 EUR, if nearly all have one currency or none. Those in another cannot be compared."""
    bare = Column(column.name, f"regexp_replace({column.text}, '{_CURRENCY}', '')")
    currency, is_amount = f"lower(regexp_extract({column.text}, '{_CURRENCY}'))", _is_written_number(bare)
    if not source.has_row(connection, f"{currency} <> '' AND {is_amount} AND NOT {_is_written_number(column)}"):
        return column
    source.needs_one_file()
    found = f"(SELECT if({is_amount}, {currency}, NULL) AS mark FROM {source.relation} WHERE {_has_digit(column)})"
    (usual,) = first_row(connection, f"SELECT mode(nullif(mark, '') ORDER BY mark) FROM {found}")
    (share,) = first_row(connection, f"SELECT count_if(mark IN ('', {literal(usual)})) / count(*) FROM {found}")
    if share < _NEARLY_ALL:
        return column
    return Column(column.name, f"if({currency} IN ('', {literal(usual)}), {bare.sql}, NULL)")


def _has_digit(column: Column) -> str:
    return f"regexp_matches({column.text}, '\\d')"


def _only(column: Column, condition: str) -> Column:
    """With every other cell blank."""
    return replace(column, sql=f"if({condition}, {column.sql}, NULL)")
