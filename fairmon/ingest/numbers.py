"""Numbers as people write them: decimal commas, thousands marks, percentages, accounting negatives."""

from collections.abc import Iterable

from fairmon.database import Connection, first_row
from fairmon.errors import InputError
from fairmon.ingest.source import Column, Source
from fairmon.sql import literals, query

MISSING_WORDS: tuple[str, ...] = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "nat", "-", "?", "\\n", ".")
MISSING_WORDS += ("#div/0!", "#value!", "#num!", "#ref!", "#null!", "#name?")
# Ledgers write (1,234.50) or 1,234.50- for a loss, and a dash beside the currency sign for 0. The band 65- is neither.
_ACCOUNTING_NEGATIVE = r"^(?:\(([\d.,]+%?)\)|([\d.,]+[.,]\d\d)-)$"
_ACCOUNTING_ZERO = r"^[\s\pZ]*(\p{Sc}[\s\pZ]*-|-[\s\pZ]*\p{Sc})[\s\pZ]*$"
_IN_LAKHS = r"[-+]?[1-9]\d?(,\d\d)+,\d{3}(\.\d*)?"


def is_missing(column: Column) -> str:
    return f"list_contains({literals(MISSING_WORDS)}, lower(coalesce({column.trimmed}, '')))"


def is_unread(column: Column, value: str) -> str:
    """SQL for a cell that holds something, yet gives no `value`."""
    return f"if({value} IS NULL, NOT {is_missing(column)}, false)"


def plain_number(column: Column) -> str:
    """What `number` gives when every cell is a plain number, or is missing."""
    return f"{column.sql}::DOUBLE" if column.is_numeric else _without_nan(f"TRY_CAST({column.text} AS DOUBLE)")


def probability(column: Column) -> str:
    """As `number`. It has no thousands, so each cell is read by itself."""
    if column.is_numeric:
        return plain_number(column)
    written = _as_double(f"replace({_digits(column)}, ',', '.')")
    return _without_nan(f"coalesce(TRY_CAST({column.text} AS DOUBLE), {written})")


def number(connection: Connection, source: Source, column: Column, decimal: str | None) -> str:
    """SQL for the column as a DOUBLE, which is null where a cell is missing or is no number."""
    plain = plain_number(column)
    refuse_unclear_point(connection, source, column, decimal)
    if column.is_numeric or (decimal != "," and not source.has_row(connection, is_unread(column, plain))):
        return plain
    if column.typed_number:
        # A cell that was a number in its source has no marks to interpret.
        written = number(connection, source, Column(column.name, column.written), decimal)
        return f"coalesce(nullif({column.typed_number}, 'nan'), {written})"

    digits = _digits(column)
    comma_decimal, point_decimal, either = first_row(
        connection, query("decimal_marks", digits=digits, relation=source.relation)
    )
    if decimal is None and (either or (comma_decimal and point_decimal)):
        source.needs_one_file()
    if decimal is None and either and not (comma_decimal or point_decimal):
        raise _unclear_mark(source, column, "comma", either)
    if decimal is None and comma_decimal and point_decimal:
        digits = f"replace({digits}, ',', '.')"
    elif decimal == "," or (decimal is None and comma_decimal):
        digits = f"replace(regexp_replace({digits}, '\\.(\\d{{3}})\\b', '\\1', 'g'), ',', '.')"
    else:
        in_threes = f"regexp_replace({digits}, ',(\\d{{3}})\\b', '\\1', 'g')"
        digits = f"if(regexp_full_match({digits}, '{_IN_LAKHS}'), replace({digits}, ',', ''), {in_threes})"
    return _without_nan(_as_double(digits))


def refuse_unclear_point(connection: Connection, source: Source, column: Column, decimal: str | None) -> None:
    """Beside 900, a number such as 1.500 may be the larger, unless the column shows which mark is the decimal one."""
    if decimal or column.is_numeric:
        return
    text = column.written
    has_point = f"contains({text}, '.') AND trim({text}) <> '.'"
    is_decimal = f"{has_point} AND NOT regexp_matches({text}, '[1-9]\\d*\\.\\d{{3}}\\b')"
    if not source.has_row(connection, has_point) or source.has_row(connection, is_decimal):
        return
    source.needs_one_file()
    if example := first_row(
        connection, query("unclear_point", digits=_digits(Column(column.name, text)), relation=source.relation)
    ):
        raise _unclear_mark(source, column, "point", example[0])


def refuse_limits_in_percent(
    connection: Connection, source: Source, column: Column, value: str, limits: Iterable[float]
) -> None:
    """13.5% is read as 0.135, so a limit of 12 would put every row on one side. `value` is from `number`."""
    limit = min((limit for limit in map(abs, limits) if limit >= 2), default=None)
    if limit is None or value == plain_number(column):
        return
    sql = f"SELECT bool_or(contains({column.text}, '%')) AND max(abs({value})) < {limit} FROM {source.relation}"
    if first_row(connection, sql)[0]:
        raise InputError(
            f"{source.name}: {column.name!r} holds percentages, and 100% is read as 1. So write the limit {limit:g} "
            f"as {limit / 100:g}."
        )


def _unclear_mark(source: Source, column: Column, mark: str, example: str) -> InputError:
    return InputError(
        f"{source.name}: in {column.name!r}, the {mark} in {example!r} could mark decimals or thousands. "
        'Say which mark is the decimal one with --decimal (decimal = "," or ".").'
    )


def _digits(column: Column) -> str:
    """Without spaces and currency signs, and with any minus in front."""
    text = f"regexp_replace(replace({column.text}, '\u2212', '-'), '{_ACCOUNTING_ZERO}', '0')"
    bare = f"regexp_replace({text}, '[\\s\\pZ''\u2019\\p{{Sc}}]', '', 'g')"
    return f"regexp_replace({bare}, '{_ACCOUNTING_NEGATIVE}', '-\\1\\2')"


def _as_double(digits: str) -> str:
    # An exponent gives the same double as the plain decimal would; dividing by 100 may not.
    return f"TRY_CAST(replace({digits}, '%', 'e-2') AS DOUBLE)"


def _without_nan(value: str) -> str:
    """Inside a coalesce, DuckDB would work this out for every row, even where an earlier value stands."""
    return f"nullif({value}, 'nan')"


def natural(connection: Connection, source: Source, column: Column, decimal: str | None) -> str:
    """The column as numbers if that is all it holds, and otherwise as it is. Codes such as 007 stay text."""
    if column.type != "VARCHAR":
        return column.sql
    text = column.trimmed
    words = f"NOT {is_missing(column)} AND regexp_matches({text}, '^0\\d|[^-+\\d\\s\\pZ.,eE%$€£\u2212]')"
    if source.has_row(connection, words):
        return text
    value = number(connection, source, column, decimal)
    return text if source.has_row(connection, is_unread(column, value)) else value
