"""store.duckdb: rows, results and state, for one writer at a time."""

import logging
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
from filelock import FileLock, Timeout

from fairmon.database import Connection, connect, first_row, headline, records
from fairmon.errors import InputError, OperationalError
from fairmon.sql import identifier, migrations
from fairmon.store.published import AUDIT_FILE

LOCK_WAIT_SECONDS = 3600
logger = logging.getLogger("fairmon")


class Store:
    """An open store, as one monitor sees it."""

    def __init__(self, connection: Connection, folder: Path, monitor: str) -> None:
        self.connection = connection
        self.folder = folder
        self.monitor = monitor
        self.log = f"logs.{identifier(monitor)}"

    def execute(self, sql: str, **values: Any) -> Connection:
        """Run a statement that names this monitor as $monitor."""
        return self.connection.execute(sql, {"monitor": self.monitor, **values})

    def records(self, sql: str, **values: Any) -> list[dict[str, Any]]:
        return records(self.connection, sql, {"monitor": self.monitor, **values})

    def append(self, table: str, rows: pa.Table) -> None:
        self.connection.register("_new_rows", rows)
        self.execute(f"INSERT INTO {table} BY NAME SELECT $monitor AS monitor, * FROM _new_rows")
        self.connection.unregister("_new_rows")

    def clear(self, table: str, where: str = "true", **values: Any) -> None:
        self.execute(f"DELETE FROM {table} WHERE monitor = $monitor AND ({where})", **values)

    def replace_setting(self, purpose: str, value: str) -> str | None:
        """Remember `value`, and return the one that it replaces."""
        found = self.records("SELECT value FROM settings WHERE monitor = $monitor AND purpose = $p", p=purpose)
        previous: str | None = found[0]["value"] if found else None
        if previous != value:
            self.clear("settings", "purpose = $purpose", purpose=purpose)
            self.append("settings", pa.table({"purpose": [purpose], "value": [value]}))
        return previous

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.connection.begin()
        try:
            yield
        except BaseException:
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
                with store.transaction():
                    _migrate(connection, path)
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
    lock = FileLock(path, mode=0o600)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        logger.info("Waiting for another run of this store to end.")
        try:
            lock.acquire(timeout=LOCK_WAIT_SECONDS)
        except Timeout as error:
            raise OperationalError(f"Another run has held {path} for {LOCK_WAIT_SECONDS} s.") from error
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _umask(mask: int) -> Iterator[None]:
    # DuckDB makes its write-ahead log whenever it likes, so one chmod would not do.
    previous = os.umask(mask)
    try:
        yield
    finally:
        os.umask(previous)


def shared_with_group() -> AbstractContextManager[None]:
    """Files made in this block can be read by the owner's group, as audit.duckdb can."""
    return _umask(0o027)


def _migrate(connection: Connection, path: Path) -> None:
    connection.execute("CREATE TABLE IF NOT EXISTS migrations (number INTEGER)")
    (applied,) = first_row(connection, "SELECT count(*) FROM migrations")
    scripts = migrations()
    if applied > len(scripts):
        raise OperationalError(f"{path} was written by a newer fairmon. Upgrade to open it.")
    for number, script in enumerate(scripts[applied:], applied + 1):
        connection.execute(script)
        connection.execute(f"INSERT INTO migrations VALUES ({number})")
