"""audit.duckdb: aggregates only, replaced whole, so that readers and the writer never meet."""

import hashlib
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb

from fairmon.config.checks import CHECKS
from fairmon.database import Connection, connect, first_row, headline, small_cache
from fairmon.errors import InputError, OperationalError
from fairmon.sql import identifier, literal, literals, migrations, names_in, query
from fairmon.store.tables import versioned_tables

AUDIT_FILE = "audit.duckdb"
# These are brought up to date window by window. Writing them afresh would make each run as slow as its history is long.
_LARGE_TABLES = ("group_metrics", "check_results", "group_totals")
_EVERY_WINDOW_IS_STALE = (
    "CREATE OR REPLACE TEMP TABLE stale_windows AS SELECT monitor, model_version, window_start FROM window_totals"
)


def publish(connection: Connection, folder: Path) -> None:
    draft = folder / "audit.draft"
    try:
        try:
            _write(connection, folder, draft, afresh=False)
        except (FileNotFoundError, _OtherLayoutError, duckdb.Error):
            _write(connection, folder, draft, afresh=True)
    except (OSError, duckdb.Error):
        # On a full disk, the space is needed.
        draft.unlink(missing_ok=True)
        raise
    draft.chmod(0o640)
    draft.replace(folder / AUDIT_FILE)


class _OtherLayoutError(Exception):
    """The last published file was written by another fairmon."""


def _write(connection: Connection, folder: Path, draft: Path, *, afresh: bool) -> None:
    for leftover in (draft, folder / "audit.draft.wal"):
        leftover.unlink(missing_ok=True)
    if not afresh:
        shutil.copyfile(folder / AUDIT_FILE, draft)
    # The default storage format would shut out DuckDB 1.x clients.
    connection.execute(f"ATTACH {literal(draft)} AS published (STORAGE_VERSION 'v1.0.0')")
    try:
        if afresh:
            connection.execute(_EVERY_WINDOW_IS_STALE)
        else:
            listed = "SELECT table_name, comment FROM duckdb_tables() WHERE database_name = 'published'"
            comments = dict(connection.execute(listed).fetchall())
            if comments.get("runs") != _layout():
                raise _OtherLayoutError
            connection.execute(query("publish_changes"))
            for table in comments.keys() - _LARGE_TABLES:
                connection.execute(f"DROP TABLE published.{identifier(table)}")
        _fill(connection, folder)
        connection.execute(f"COMMENT ON TABLE published.runs IS {literal(_layout())}")
        if afresh:
            with connection.cursor() as inside:
                inside.execute(f"USE published; {_auditor_views()}")
        connection.execute("CHECKPOINT published")
    finally:
        with suppress(duckdb.Error):
            connection.execute("DETACH published")


def _fill(connection: Connection, folder: Path) -> None:
    """Write the attached database `published`. Of its large tables, only the windows in `stale_windows`."""
    connection.execute(query("shown_rows", versioned=literals(versioned_tables(connection))))
    (earliest,) = first_row(connection, "SELECT min(window_start) FROM stale_windows")
    with small_cache(connection):
        for table in _LARGE_TABLES:
            connection.execute(query("publish_windows", table=table, earliest=literal(earliest or "infinity")))
    for name in names_in("published"):
        connection.execute(query(name, folder=literal(f"{folder.resolve()}{os.sep}")))


def _layout() -> str:
    """It changes whenever the published tables' columns or views may have."""
    scripts = [*migrations().values(), *(query(name, folder="") for name in names_in("published")), _auditor_views()]
    return f"layout {hashlib.sha256(''.join(scripts).encode()).hexdigest()[:16]}"


def _auditor_views() -> str:
    return query(
        "auditor_views",
        ratio_checks=literals(name for name, check in CHECKS.items() if check.is_ratio),
        checks_without_labels=literals(name for name, check in CHECKS.items() if not check.needs_labels),
    )


@contextmanager
def open_published(folder: Path) -> Iterator[Connection]:
    """The tables as the last run left them. A run that ends meanwhile changes nothing for this reader."""
    with _open_file(folder) as connection:
        if first_row(connection, "SELECT comment FROM duckdb_tables() WHERE table_name = 'runs'") == (_layout(),):
            yield connection
            return
    with _open_file(folder) as earlier, connect() as connection:
        (tables,) = first_row(earlier, "SELECT list(table_name) FROM duckdb_tables()")
        _show_in_this_layout(connection, folder, tables or [])
        yield connection


@contextmanager
def _open_file(folder: Path) -> Iterator[Connection]:
    path = folder / AUDIT_FILE
    if not path.exists():
        raise InputError(f"{path} does not exist yet. Publish it with `fairmon run`.")
    try:
        with connect(path, read_only=True) as connection:
            yield connection
    except duckdb.Error as error:
        raise OperationalError(f"{path}: {headline(error)}") from error


def _show_in_this_layout(connection: Connection, folder: Path, tables: Sequence[str]) -> None:
    """Views of a file that an earlier release published. Until the next run, what it lacks reads as empty or null."""
    connection.execute(";".join([*migrations().values(), "ATTACH ':memory:' AS published", _EVERY_WINDOW_IS_STALE]))
    _fill(connection, folder)
    connection.execute(f"ATTACH {literal(folder / AUDIT_FILE)} AS earlier (READ_ONLY)")
    for (name,) in connection.execute(
        "SELECT table_name FROM duckdb_tables() WHERE database_name = 'published'"
    ).fetchall():
        rows = f" UNION ALL BY NAME FROM earlier.{name}" if name in tables else ""
        connection.execute(f"DROP TABLE IF EXISTS {name}; CREATE VIEW {name} AS FROM published.{name}{rows}")
    connection.execute(_auditor_views())


def ask(folder: Path, sql: str) -> tuple[Sequence[str], list[tuple[Any, ...]]]:
    """The column names and rows of one query. It can read the published tables, and nothing else."""
    with _open_file(folder) as connection:
        return _answer(connection, sql)


def _answer(connection: Connection, sql: str) -> tuple[Sequence[str], list[tuple[Any, ...]]]:
    connection.execute(
        "SET enable_external_access = false; SET autoload_known_extensions = false; SET lock_configuration = true"
    )
    try:
        # Even so, DuckDB would let COPY write over the database's own file.
        kinds = [statement.type for statement in connection.extract_statements(sql)]
        if kinds == [duckdb.StatementType.MULTI]:
            # PIVOT is of this kind. Only a query can stand in brackets.
            sql = f"FROM ({sql.rstrip().rstrip(';')}\n)"
        elif kinds != [duckdb.StatementType.SELECT]:
            raise InputError("Give one query, such as a SELECT. The audit tables are read-only.")
        result = connection.execute(sql)
        return [column[0] for column in result.description], result.fetchall()
    except (duckdb.IOException, duckdb.OutOfMemoryException):
        raise
    except duckdb.Error as error:
        raise InputError(" ".join(str(error).partition("\n\nLINE")[0].split())) from error
