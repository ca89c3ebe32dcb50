"""Times as systems and people write them."""

from dataclasses import dataclass

from fairmon.database import Connection, first_row
from fairmon.errors import InputError
from fairmon.ingest.numbers import is_missing, is_unread
from fairmon.ingest.source import Column, Source
from fairmon.sql import literal, literals, query

_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_NAMED_MONTHS = [
    form.format(month=month)
    for form in ("%d/{month}/%y", "%d/{month}/%Y", "{month}/%d/%Y", "{month}/%Y")
    for month in ("%b", "%B")
]
_ORDERS = {"dmy": ["%d/%m/%y", "%d/%m/%Y"], "mdy": ["%m/%d/%y", "%m/%d/%Y"], "ymd": ["%y/%m/%d"]}
_FULL_DATE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.](\d\d?|\pL{3})[-/.]\d\d(\d\d)?"
    r"|\d\d? \pL{3,9} \d{4}|\pL{3,9} \d\d?, \d{4})($|[T ,])"
)
_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d+)?Z?)?"
_ZONE = r"(:\d\d(?:[.,]\d+)?(?: ?[AP]M)?) ?(?:Z|UTC|GMT|(?:UTC|GMT)?([+-])(\d\d):?(\d\d)?(?: UTC)?)$"


@dataclass(frozen=True)
class Time:
    """SQL for a TIMESTAMP, and for whether it is UTC. A time with no zone is on the monitor's clock."""

    value: str
    is_utc: str


def on_clock(value: str, is_utc: str, timezone: str) -> str:
    """SQL for a time on the clock of `timezone`."""
    if timezone == "UTC":
        return value
    return f"if({is_utc}, timezone({literal(timezone)}, timezone('UTC', {value})), {value})"


def holds_dates(connection: Connection, source: Source, column: Column) -> bool:
    """Whether every value of a text column starts as a full date does."""
    other = f"NOT {is_missing(column)} AND NOT regexp_matches({column.trimmed}, '{_FULL_DATE}')"
    return column.type == "VARCHAR" and not source.has_row(connection, other)


def time(connection: Connection, source: Source, column: Column, date_order: str | None) -> Time:
    if column.type.startswith(("TIMESTAMP", "DATE")):
        return Time(f"{column.sql}::TIMESTAMP", str("ZONE" in column.type or "TZ" in column.type))
    as_number = f"TRY_CAST(replace({column.text}, ',', '.') AS DOUBLE)"
    counted = Time(query("time_from_number", number=as_number), f"({as_number} BETWEEN 1e8 AND 1e19)")
    if not source.has_row(connection, is_unread(column, as_number)):
        return counted
    written = _written(connection, source, column, date_order)
    if not source.has_row(connection, f"{as_number} NOT NULL"):
        return written
    return Time(
        f"if({as_number} NOT NULL, {counted.value}, {written.value})", f"coalesce({counted.is_utc}, {written.is_utc})"
    )


def _written(connection: Connection, source: Source, column: Column, date_order: str | None) -> Time:
    # Most logs hold nothing but ISO times, which need no searching.
    iso = f"regexp_full_match({column.text}, '{_ISO}')"
    if not source.has_row(connection, f"NOT {iso}"):
        return Time(f"TRY_CAST({column.text} AS TIMESTAMP)", f"ends_with({column.text}, 'Z')")
    text = f"upper({column.trimmed})"
    clock = f"regexp_replace({text}, '{_ZONE}', '\\1')"
    offset = " + ".join(
        f"{minutes} * coalesce(TRY_CAST(regexp_extract({text}, '{_ZONE}', 2) || "
        f"regexp_extract({text}, '{_ZONE}', {part}) AS INTEGER), 0)"
        for minutes, part in ((60, 3), (1, 4))
    )
    # DuckDB's cast would read 23/04/24 as the year 23, so it only sees dates that lead with a full year.
    local = f"if(regexp_matches({clock}, '^\\d{{4}}[-/]'), TRY_CAST({clock} AS TIMESTAMP), NULL)"
    if source.has_row(connection, f"{text} NOT NULL AND {local} IS NULL"):
        local = f"coalesce({local}, {_spelled_out(connection, source, column, clock, date_order)})"
    return Time(f"({local} - to_minutes({offset}))", f"regexp_matches({text}, '{_ZONE}')")


def _spelled_out(connection: Connection, source: Source, column: Column, clock: str, order: str | None) -> str:
    slashed = query("time_with_slashes", text=clock)

    def parsed(dates: list[str]) -> str:
        return f"try_strptime({slashed}, {literals(date + time for date in dates for time in _CLOCKS)})"

    numeric = f"regexp_matches({slashed}, '^\\d\\d?/\\d\\d?/')"
    if order is None:
        readings = {name: parsed(dates) for name, dates in _ORDERS.items()}
        rows = f"{source.relation} WHERE {numeric}"
        *unread, example, dotted = first_row(
            connection,
            f"SELECT {', '.join(f'count(*) - count({sql})' for sql in readings.values())}, min({column.trimmed}), "
            f"bool_and(regexp_matches({clock}, '^\\d+\\.')) FROM {rows}",
        )
        # Nobody writes month.day.year with dots.
        counts = {name: n for name, n in zip(readings, unread, strict=True) if not (dotted and name == "mdy")}
        order, *rivals = [name for name, n in counts.items() if n == min(counts.values())]
        for rival in rivals:
            if source.has_row(connection, f"{numeric} AND {readings[order]} <> {readings[rival]}"):
                raise InputError(
                    f"{source.name}: in {column.name!r}, dates such as {example!r} can be read in more than one "
                    f'order. Say which with --date-order (date_order = "{order}" or "{rival}").'
                )
    return f"if({numeric}, {parsed(_ORDERS[order])}, {parsed([*_NAMED_MONTHS, '%Y/%m/%d', '%Y/%m', '%Y%m%d'])})"
