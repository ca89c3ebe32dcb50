"""Pull a query's rows from any SQLAlchemy URL."""

import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from fairmon.errors import InputError, OperationalError, suggestion

DEFAULT_LOOK_BACK = timedelta(hours=1)
DEFAULT_SEQUENCE_LOOK_BACK = 1000
_ROWS_AT_ONCE = 20_000


def pull(
    url: str,
    query: str,
    base: Path,
    into: Path,
    cursor: str | None,
    after: str | None,
    overlap: timedelta | int | None,
    timeout: float = 600.0,
) -> str | None:
    """Write the rows as JSON Lines, and return the cursor's new place.

    With `after`, a place from an earlier pull, only rows from `overlap` before it are read: a transaction can
    commit long after the time that it stamped on its rows.
    """
    # A colon would start a parameter.
    rows = sa.text(query.strip().rstrip(";").replace(":", r"\:") + "\n").columns().subquery("fairmon_source")
    statement = sa.select(sa.text("*")).select_from(rows)
    try:
        engine = sa.create_engine(_resolved(url, base), poolclass=sa.NullPool)
    except InputError:
        raise
    except (sa.exc.ArgumentError, ValueError) as error:
        raise InputError(f"the url is not one that SQLAlchemy can use ({type(error).__name__}).") from None
    except ImportError as error:
        raise InputError(f"its driver is missing ({error}). For PostgreSQL: pip install '.[postgres]'") from None
    try:
        connection = engine.connect()
    except sa.exc.DBAPIError as error:
        raise OperationalError(f"cannot connect. {_cause(error)}") from None
    # Nothing is committed, so the query cannot change the database.
    with connection, into.open("w", encoding="utf-8") as file:
        try:
            if cursor:
                names = list(connection.execute(statement.where(sa.false())).keys())
                if (found := next((name for name in names if name.lower() == cursor.lower()), None)) is None:
                    raise InputError(f"the query has no column {cursor!r} (cursor). {suggestion(cursor, names)}")
                column: sa.ColumnClause[Any] = sa.column(found)
                latest = connection.scalar(sa.select(sa.func.max(column)).select_from(rows))
                if after is not None:
                    statement = statement.where((column >= _start(after, overlap)) | column.is_(None))
                statement = statement.order_by(column)
                after = after if latest is None else _place(latest)
            result = connection.execution_options(yield_per=_ROWS_AT_ONCE).execute(statement)
            names, encode = list(result.keys()), json.JSONEncoder(default=str, ensure_ascii=False).encode
            if repeated := [name for name in names if names.count(name) > 1]:
                raise InputError(f"the query has two columns named {repeated[0]!r}. Rename one with AS.")
            file.writelines(encode(dict(zip(names, row, strict=True))) + "\n" for row in result)
        except sa.exc.DBAPIError as error:
            is_lost = error.connection_invalidated
            raise (OperationalError if is_lost else InputError)(f"the query failed. {_cause(error)}") from None
    return after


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


def _start(after: str, overlap: timedelta | int | None) -> object:
    """The cursor's value `overlap` before a place. One row stamped in the future must not hide all the rest."""
    place, now = json.loads(after), datetime.now(UTC)
    back = overlap if isinstance(overlap, timedelta) else DEFAULT_LOOK_BACK
    if isinstance(place, int | float):
        per_second = next((unit for unit in (1, 10**3, 10**6, 10**9) if 1e9 <= place / unit < 1e11), None)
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
