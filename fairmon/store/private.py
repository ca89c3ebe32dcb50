"""store.duckdb: rows, results and state, for one writer at a time."""

import logging
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb
import pyarrow as pa

from fairmon.database import Connection, connect, first_row, headline, small_cache
from fairmon.errors import InputError, OperationalError
from fairmon.sql import literal, migrations
from fairmon.store.locks import LockHeldError, holding_lock
from fairmon.store.published import AUDIT_FILE
from fairmon.store.tables import MonitorTables

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

LOCK_WAIT_SECONDS = 3600
_MANY_ROWS = 100_000
# While this file exists, deleted rows may linger in the store's free space and backups.
_LINGERING = "store.lingering"
logger = logging.getLogger("fairmon")


class _Loan:
    """An Arrow table that can be taken back. DuckDB holds what was registered until its transaction ends."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table

    def __arrow_c_schema__(self) -> object:
        return self.table.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.table.__arrow_c_stream__(requested_schema)


class Store(MonitorTables):
    """An open store, as one monitor sees it."""

    def __init__(self, connection: Connection, folder: Path, monitor: str) -> None:
        super().__init__(connection, monitor)
        self.folder = folder
        self._loans: dict[str, _Loan] = {}

    def register(self, name: str, table: pa.Table) -> None:
        """Let queries read `table`, and free the one that had this name."""
        self.unregister(name)
        self._loans[name] = _Loan(table)
        self.connection.register(name, self._loans[name])

    def unregister(self, name: str) -> None:
        if loan := self._loans.pop(name, None):
            self.connection.unregister(name)
            loan.table = loan.table.schema.empty_table()

    def execute(self, sql: str, **values: Any) -> Connection:
        return self.connection.execute(sql, values or None)

    def write(self, table: str, rows: Iterable["DataclassInstance | dict[str, Any]"]) -> None:
        """Append rows whose fields or keys are columns of the table."""
        self.append(table, pa.Table.from_pylist([row if isinstance(row, dict) else asdict(row) for row in rows]))

    def append(self, table: str, rows: pa.Table) -> None:
        if not len(rows):
            return
        self.register("_new_rows", rows)
        with small_cache(self.connection) if len(rows) > _MANY_ROWS else nullcontext():
            self.append_query(table, "FROM _new_rows")
        self.unregister("_new_rows")

    def append_query(self, table: str, sql: str, **values: Any) -> None:
        self.execute(
            f"INSERT INTO {table} BY NAME SELECT {literal(self.monitor)} AS monitor, * FROM ({sql}\n)", **values
        )

    def update(self, table: str, assignments: str, where: str = "true", **values: Any) -> int:
        """The result is how many rows matched."""
        return int(self.value(f"UPDATE {table} SET {assignments} WHERE {self._own(where)}", **values))

    def clear(self, table: str, where: str = "true", **values: Any) -> None:
        self.execute(f"DELETE FROM {table} WHERE {self._own(where)}", **values)

    def _own(self, where: str) -> str:
        return f"monitor = {literal(self.monitor)} AND ({where})"

    def setting(self, purpose: str) -> str | None:
        found: str | None = self.value(f"SELECT value FROM own(settings) WHERE purpose = {literal(purpose)}")
        return found

    def replace_setting(self, purpose: str, value: str) -> str | None:
        """Remember `value`, and return the one that it replaces."""
        if (previous := self.setting(purpose)) != value:
            self.clear("settings", "purpose = $purpose", purpose=purpose)
            self.append("settings", pa.table({"purpose": [purpose], "value": [value]}))
        return previous

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.connection.begin()
        try:
            yield
        except BaseException:
            # A full disk ends the transaction by itself.
            with suppress(duckdb.Error):
                self.connection.rollback()
            raise
        self.connection.commit()


@contextmanager
def open_store(folder: Path, monitor: str) -> Iterator[Store]:
    """Lock the store and open it. A store that was made for input that proves bad is removed again."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"store: {folder} is a file, not a folder.")
    path, is_new_folder = folder / "store.duckdb", not folder.exists()
    folder.mkdir(mode=0o750, parents=True, exist_ok=True)
    with _locked(folder / "store.lock"), _umask(0o077):
        is_new = not path.exists()
        if is_new and (folder / AUDIT_FILE).exists():
            raise OperationalError(
                f"{path} is gone, and starting afresh would replace the history in {AUDIT_FILE}. "
                f"Restore it, or move {AUDIT_FILE} away."
            )
        try:
            with connect(path) as connection:
                store = Store(connection, folder, monitor)
                _migrate(store, path)
                yield store
        except InputError:
            if is_new and not (folder / AUDIT_FILE).exists():
                path.unlink()
                (folder / "store.lock").unlink()
                with suppress(OSError):
                    if is_new_folder:
                        folder.rmdir()
            raise
        except (duckdb.OperationalError, duckdb.FatalException) as error:
            raise OperationalError(f"{path}: {headline(error)}") from error


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    with ExitStack() as held:
        try:
            held.enter_context(holding_lock(path, 0))
        except LockHeldError:
            logger.info("Waiting for another run of this store to end.")
            held.enter_context(holding_lock(path, LOCK_WAIT_SECONDS))
        yield


@contextmanager
def _umask(mask: int) -> Iterator[None]:
    # DuckDB makes its write-ahead log whenever it likes, so one chmod would not do.
    previous = os.umask(mask)
    try:
        yield
    finally:
        os.umask(previous)


def _migrate(store: Store, path: Path) -> None:
    connection, scripts = store.connection, migrations()
    connection.execute("CREATE TABLE IF NOT EXISTS migrations (number INTEGER)")
    (applied,) = first_row(connection, "SELECT coalesce(max(number), 0) FROM migrations")
    if applied > max(scripts):
        raise OperationalError(f"{path} was written by a newer fairmon. Upgrade to open it.")
    if 0 < applied < min(scripts):
        raise OperationalError(
            f"{path} was written before fairmon's first release. Move its folder away to start anew."
        )
    if 0 < applied < max(scripts):
        backup = path.with_name(f"store.v{applied}.backup")
        connection.execute("CHECKPOINT")
        shutil.copyfile(path, backup.with_suffix(".draft"))
        backup.with_suffix(".draft").replace(backup)
        logger.info("Upgrading the store. It is kept as it was in %s.", backup)
    for number, script in scripts.items():
        if number <= applied:
            continue
        with store.transaction():
            connection.execute(script)
            connection.execute(f"INSERT INTO migrations VALUES ({number})")


def mark_lingering(store: Store) -> None:
    (store.folder / _LINGERING).touch()


def remove_traces(store: Store) -> list[Path]:
    """If rows were expired or erased, copy what is live to a new file, and delete the backups.

    The store cannot be used after this. The result is the backups that there were.
    """
    if not (store.folder / _LINGERING).exists():
        return []
    path, draft = store.folder / "store.duckdb", store.folder / "store.draft"
    for leftover in store.folder.glob("store.draft*"):
        leftover.unlink()
    store.connection.execute(
        f"CHECKPOINT; ATTACH {literal(draft)} AS rewritten; COPY FROM DATABASE store TO rewritten; DETACH rewritten"
    )
    store.connection.close()
    draft.replace(path)
    backups = sorted(store.folder.glob("store.v*"))
    for backup in backups:
        backup.unlink()
    (store.folder / _LINGERING).unlink()
    return backups
