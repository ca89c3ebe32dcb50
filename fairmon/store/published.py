"""audit.duckdb: aggregates only, replaced whole, so that readers and the writer never meet."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb

from fairmon.database import Connection, connect, headline
from fairmon.errors import InputError, OperationalError
from fairmon.sql import literal, names_in, query

AUDIT_FILE = "audit.duckdb"


def publish(connection: Connection, folder: Path) -> None:
    draft = folder / "audit.draft"
    for leftover in (draft, folder / "audit.draft.wal"):
        leftover.unlink(missing_ok=True)
    # The default storage format would shut out DuckDB 1.x clients.
    connection.execute(f"ATTACH {literal(draft)} AS published (STORAGE_VERSION 'v1.0.0')")
    try:
        for name in names_in("published"):
            connection.execute(query(name, folder=literal(f"{folder.resolve()}{os.sep}")))
        with connection.cursor() as inside:
            inside.execute(f"USE published; {query('auditor_views')}")
        connection.execute("CHECKPOINT published; DETACH published")
    except duckdb.Error:
        with suppress(duckdb.Error):
            connection.execute("DETACH published")
        # On a full disk, the space is needed.
        draft.unlink(missing_ok=True)
        raise
    draft.chmod(0o640)
    draft.replace(folder / AUDIT_FILE)


@contextmanager
def open_published(folder: Path) -> Iterator[Connection]:
    """The tables as the last run left them. A run that ends meanwhile changes nothing for this reader."""
    path = folder / AUDIT_FILE
    if not path.exists():
        raise InputError(f"{path} does not exist yet. Publish it with `fairmon run`.")
    try:
        with connect(path, read_only=True) as connection:
            yield connection
    except duckdb.Error as error:
        raise OperationalError(f"{path}: {headline(error)}") from error


def ask(folder: Path, sql: str) -> tuple[Sequence[str], list[tuple[Any, ...]]]:
    """The column names and rows of one query. It can read the published tables, and nothing else."""
    with open_published(folder) as connection:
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
