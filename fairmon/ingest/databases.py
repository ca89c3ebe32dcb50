"""Pull a query's rows from any SQLAlchemy URL, read-only and within a time limit."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from math import ceil
from pathlib import Path
from time import monotonic
from typing import Any

import sqlalchemy as sa

from fairmon.errors import InputError, OperationalError, suggestion
from fairmon.ingest.source import NUMBER_MARK, positions_named
from fairmon.ingest.timeouts import CONNECT_TIMEOUT, DEFAULT_TIMEOUT, within

DEFAULT_LOOK_BACK = timedelta(hours=1)
DEFAULT_SEQUENCE_LOOK_BACK = 1000
_ROWS_AT_ONCE = 20_000
# Other databases have no such statement. There too, nothing is committed.
_READ_ONLY = {
    "postgresql": "SET TRANSACTION READ ONLY",
    "oracle": "SET TRANSACTION READ ONLY",
    "mysql": "START TRANSACTION READ ONLY",
    "mariadb": "START TRANSACTION READ ONLY",
    "sqlite": "PRAGMA query_only = ON",
}
_TAKE_CONNECT_TIMEOUT = ("psycopg", "psycopg2", "pymysql", "mysqldb")
# SQLSTATE's classes for a lost connection, a conflict, a lack of resources, a lock, a cancellation and a system error.
_PASSING_STATES = ("08", "40", "53", "55P03", "57", "58", "HYT")
_PASSING_IN_SQLITE = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_INTERRUPT", "SQLITE_IOERR", "SQLITE_FULL")


def pull(
    url: str,
    query: str,
    base: Path,
    into: Path,
    cursor: str | None,
    after: str | None,
    overlap: timedelta | int | None,
    timeout: float = DEFAULT_TIMEOUT,
) -> str | None:
    """Write the rows as JSON Lines, and return the cursor's new place.

    With `after`, a place from an earlier pull, only rows from `overlap` before it are read: a transaction can
    commit long after the time that it stamped on its rows.
    """
    # A colon would start a parameter.
    rows = sa.text(query.strip().rstrip(";").replace(":", r"\:") + "\n").columns().subquery("fairmon_source")

    def read() -> str | None:
        statement, place = sa.select(sa.text("*")).select_from(rows), after
        with into.open("w", encoding="utf-8") as file, _read_only(url, base, timeout, into) as connection:
            if cursor:
                column = _cursor_column(list(connection.execute(statement.where(sa.false())).keys()), cursor)
                latest = connection.scalar(sa.select(sa.func.max(column)).select_from(rows))
                if _is_future(latest, overlap):
                    # Rows that are yet to come would lie before it.
                    with connection.scalars(sa.select(column).select_from(rows).order_by(column.desc())) as values:
                        latest = next((v for v in values if v is not None and not _is_future(v, overlap)), None)
                if after is not None and not _has_gone_back(latest, after):
                    statement = statement.where((column >= _start(after, overlap)) | column.is_(None))
                statement, place = statement.order_by(column), after if latest is None else _place(latest)
            result = connection.execution_options(yield_per=_ROWS_AT_ONCE).execute(statement)
            names, encode = list(result.keys()), json.JSONEncoder(default=_as_text, ensure_ascii=False).encode
            if repeated := [name for name in names if names.count(name) > 1]:
                raise InputError(f"the query has two columns named {repeated[0]!r}. Rename one with AS.")
            file.writelines(encode(dict(zip(names, row, strict=True))) + "\n" for row in result)
        return place

    return within(timeout, read, lambda: into.stat().st_size if into.exists() else 0)


@contextmanager
def _read_only(url: str, base: Path, timeout: float, output: Path) -> Iterator[sa.Connection]:
    """A transaction that cannot write. Where it can, the database itself stops a query that is given up."""
    try:
        connection = _engine(url, base, timeout).connect()
    except sa.exc.DBAPIError as error:
        raise OperationalError(f"cannot connect. {_cause(error)}") from None
    with connection:
        try:
            if statement := _READ_ONLY.get(connection.dialect.name):
                connection.exec_driver_sql(statement)
            if connection.dialect.name == "postgresql":
                connection.exec_driver_sql(f"SET LOCAL statement_timeout = {min(ceil(timeout * 1000), 2**31 - 1)}")
            if connection.dialect.name == "sqlite":
                _interrupt_when_idle(connection.connection.driver_connection, timeout, output)
            yield connection
        except sa.exc.DBAPIError as error:
            raise (OperationalError if _may_pass(error) else InputError)(f"the query failed. {_cause(error)}") from None


def _engine(url: str, base: Path, timeout: float) -> sa.Engine:
    try:
        resolved = _resolved(url, base)
        if resolved.get_driver_name() in _TAKE_CONNECT_TIMEOUT and "connect_timeout" not in resolved.query:
            resolved = resolved.update_query_dict({"connect_timeout": str(ceil(min(timeout, CONNECT_TIMEOUT)))})
        return sa.create_engine(resolved, poolclass=sa.NullPool)
    except InputError:
        raise
    except (sa.exc.ArgumentError, ValueError) as error:
        raise InputError(f"the url is not one that SQLAlchemy can use ({type(error).__name__}).") from None
    except ImportError as error:
        raise InputError(f"its driver is missing ({error}). For PostgreSQL: pip install '.[postgres]'") from None


def _interrupt_when_idle(sqlite: Any, timeout: float, output: Path) -> None:
    """SQLite runs in this process, so a query that was given up would keep a core busy."""
    size, deadline = 0, monotonic() + timeout

    def is_overdue() -> bool:
        nonlocal size, deadline
        if size != (size := output.stat().st_size):
            deadline = monotonic() + timeout
        return monotonic() > deadline

    sqlite.set_progress_handler(is_overdue, 1_000_000)


def _may_pass(error: sa.exc.DBAPIError) -> bool:
    """Whether the same query may work later."""
    state = getattr(error.orig, "sqlstate", None) or getattr(error.orig, "pgcode", None) or ""
    in_sqlite = getattr(error.orig, "sqlite_errorname", "")
    return error.connection_invalidated or state.startswith(_PASSING_STATES) or in_sqlite.startswith(_PASSING_IN_SQLITE)


def _cursor_column(names: list[str], cursor: str) -> sa.ColumnClause[Any]:
    found = [names[k] for k in positions_named(cursor, names)]
    if not found:
        raise InputError(f"the query has no column {cursor!r} (cursor). {suggestion(cursor, names)}")
    if len(found) > 1:
        raise InputError(f"the query has two columns that could be {cursor!r} (cursor). Rename one with AS.")
    return sa.column(found[0])


def _as_text(value: object) -> str:
    """For what JSON has no type. A decimal keeps all its digits, and stays a number."""
    if isinstance(value, Decimal):
        return f"{value:f}{NUMBER_MARK}"
    return str(bytes(value) if isinstance(value, memoryview) else value)


def _resolved(url: str, base: Path) -> sa.URL:
    # Hosting services write postgres://, which SQLAlchemy does not take.
    parsed = sa.make_url(url.replace("postgres://", "postgresql://", 1))
    if parsed.get_backend_name() != "sqlite" or not parsed.database or parsed.database.startswith("file:"):
        return parsed
    if not (base / parsed.database).is_file():
        raise InputError(f"there is no file {parsed.database}.")
    return parsed.set(database=str(base / parsed.database))


def _cause(error: sa.exc.DBAPIError) -> str:
    return str(error.orig).strip().partition("\n")[0]


def _place(latest: object) -> str:
    if isinstance(latest, date):
        return json.dumps({"time": latest.isoformat()})
    return json.dumps(float(latest) if isinstance(latest, Decimal) else latest, default=str)


def _has_gone_back(latest: object, after: str) -> bool:
    """As when a table is made again, and its sequence starts over."""
    now, before = (p["time"] if isinstance(p, dict) else p for p in map(json.loads, (_place(latest), after)))
    return latest is not None and (isinstance(now, str) != isinstance(before, str) or now < before)


def _units_per_second(place: float) -> int | None:
    """If the number is an epoch time."""
    return next((unit for unit in (1, 10**3, 10**6, 10**9) if 1e9 <= place / unit < 1e11), None)


def _is_future(value: object, overlap: timedelta | int | None) -> bool:
    now = datetime.now(UTC)
    if isinstance(value, int | float | Decimal):
        unit = None if isinstance(overlap, int) else _units_per_second(float(value))
        return unit is not None and float(value) > now.timestamp() * unit
    try:
        moment = datetime.fromisoformat(str(value))
    except ValueError:
        return False
    # The latest clock is 14 hours ahead of UTC.
    return moment > (now if moment.tzinfo else now.replace(tzinfo=None) + timedelta(hours=14))


def _start(after: str, overlap: timedelta | int | None) -> object:
    """The cursor's value `overlap` before a place. One row stamped in the future must not hide all the rest."""
    place, now = json.loads(after), datetime.now(UTC)
    back = overlap if isinstance(overlap, timedelta) else DEFAULT_LOOK_BACK
    if isinstance(place, int | float):
        per_second = _units_per_second(place)
        if isinstance(overlap, int):
            return place - overlap
        if per_second is None:
            return place - DEFAULT_SEQUENCE_LOOK_BACK
        return int(min(place, now.timestamp() * per_second) - back.total_seconds() * per_second)
    text = place["time"] if isinstance(place, dict) else place
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InputError("the cursor must hold times or numbers.") from None
    # A time with no zone may be on any clock, and the earliest is 12 hours behind UTC.
    limit = now if moment.tzinfo else now.replace(tzinfo=None) - timedelta(hours=12)
    start = min(moment, limit) - back
    # Text compares by letter, and a bare date sorts before every spelling of a time on it.
    return start if isinstance(place, dict) else (start - timedelta(hours=14)).date().isoformat()
