"""A monitor's store.duckdb: rows, results and state, for one writer at a time."""

import logging
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb
import pyarrow as pa

from fairmon.database import Connection, connect, headline, small_cache
from fairmon.errors import InputError, OperationalError
from fairmon.sql import literal, literals, migrations
from fairmon.store.idle_runs import add_idle_runs, forget_idle_runs, idle_runs
from fairmon.store.layout import AUDIT_FILE, BACKUPS, LINGERING, LOCK_FILE, STORE_FILE, has_store, monitor_folder
from fairmon.store.locks import LockHeldError, holding_lock, private_files
from fairmon.store.published import has_published_runs
from fairmon.store.schema import schema_version, upgrade_schema
from fairmon.store.splitting import split_shared_store
from fairmon.store.tables import CLASS_RESULTS, CLASS_TABLES, MonitorTables

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

LOCK_WAIT_SECONDS = 3600
_MANY_ROWS = 100_000
_OF_CLASS = " of class "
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
    """One monitor's open store. `folder` is the project's, and `own_folder` holds this file."""

    def __init__(self, connection: Connection, folder: Path, monitor: str) -> None:
        super().__init__(connection, monitor)
        self.folder, self.own_folder = folder, monitor_folder(folder, monitor)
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
        keys = ", ".join(f"{value} AS {column}" for column, value in self._keys(table).items())
        self.execute(f"INSERT INTO {table} BY NAME SELECT {keys}, * FROM ({sql}\n)", **values)

    def update(self, table: str, assignments: str, where: str = "true", **values: Any) -> int:
        """The result is how many rows matched."""
        return int(self.value(f"UPDATE {table} SET {assignments} WHERE {self._own(table, where)}", **values))

    def clear(self, table: str, where: str = "true", **values: Any) -> None:
        self.execute(f"DELETE FROM {table} WHERE {self._own(table, where)}", **values)

    def _own(self, table: str, where: str) -> str:
        return " AND ".join(
            [*(f"{key} IS NOT DISTINCT FROM {value}" for key, value in self._keys(table).items()), f"({where})"]
        )

    def _keys(self, table: str) -> dict[str, str]:
        if self.class_name is None or table not in CLASS_TABLES:
            return {"monitor": literal(self.monitor)}
        return {"monitor": literal(self.monitor), "class_name": self._class_value}

    def of_class(self, purpose: str) -> str:
        """The purpose of a setting that each class has apart. All others are the whole monitor's."""
        return f"{purpose}{_OF_CLASS}{self.class_name}" if self.class_name else purpose

    def forget_other_classes(self, kept: Sequence[str]) -> None:
        """Their incidents are left to be withdrawn."""
        names = literals(kept) + "::VARCHAR[]"
        for table in CLASS_RESULTS:
            self.clear(table, f"class_name NOT NULL AND NOT list_contains({names}, class_name)")
        its_class = f"regexp_extract(purpose, '{_OF_CLASS}(.*)', 1)"
        self.clear("settings", f"contains(purpose, '{_OF_CLASS}') AND NOT list_contains({names}, {its_class})")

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
def open_store(folder: Path, monitor: str, wait_seconds: float | None = None) -> Iterator[Store]:
    """Lock a monitor's store and open it. One that was made for input that proves bad is removed again."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"store: {folder} is a file, not a folder.")
    own_folder, is_new_folder = monitor_folder(folder, monitor), not folder.exists()
    path, wait_seconds = own_folder / STORE_FILE, LOCK_WAIT_SECONDS if wait_seconds is None else wait_seconds
    folder.mkdir(mode=0o750, parents=True, exist_ok=True)
    with private_files():
        with _blaming(folder / STORE_FILE):
            split_shared_store(folder, wait_seconds)
        if not path.exists() and _was_published(folder, monitor):
            raise OperationalError(
                f"{path} is gone, and starting afresh would replace the monitor's history in {AUDIT_FILE}. "
                f"Restore it, or move {AUDIT_FILE} away."
            )
        own_folder.mkdir(parents=True, exist_ok=True)
        with _locked(own_folder / LOCK_FILE, monitor, wait_seconds):
            is_new = not path.exists()
            try:
                with _blaming(path), connect(path) as connection:
                    _migrate(connection, path)
                    add_idle_runs(connection, {monitor: idle_runs(folder, monitor)})
                    forget_idle_runs(folder, monitor)
                    yield Store(connection, folder, monitor)
            except InputError:
                if is_new and not _was_published(folder, monitor):
                    shutil.rmtree(own_folder)
                    with suppress(OSError):
                        own_folder.parent.rmdir()
                        if is_new_folder:
                            folder.rmdir()
                raise


def _was_published(folder: Path, monitor: str) -> bool:
    if not (folder / AUDIT_FILE).exists():
        return False
    try:
        return has_published_runs(folder, monitor)
    except OperationalError:
        # While any store is left, the next run makes the published file whole.
        return not has_store(folder)


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except (duckdb.OperationalError, duckdb.FatalException) as error:
        raise OperationalError(f"{path}: {headline(error)}") from error


@contextmanager
def _locked(path: Path, monitor: str, wait_seconds: float) -> Iterator[None]:
    with ExitStack() as held:
        try:
            held.enter_context(holding_lock(path, 0))
        except LockHeldError:
            if not wait_seconds:
                raise
            logger.info("%s: Waiting for another run of this monitor to end.", monitor)
            held.enter_context(holding_lock(path, wait_seconds))
        yield


def _migrate(connection: Connection, path: Path) -> None:
    applied = schema_version(connection, path, scripts := migrations())
    if 0 < applied < max(scripts):
        backup = path.with_name(f"store.v{applied}.backup")
        connection.execute("CHECKPOINT")
        shutil.copyfile(path, backup.with_suffix(".draft"))
        backup.with_suffix(".draft").replace(backup)
        logger.info("Upgrading the store. It is kept as it was in %s.", backup)
    upgrade_schema(connection, applied, scripts)


def mark_lingering(store: Store) -> None:
    (store.own_folder / LINGERING).touch()


def remove_traces(store: Store) -> list[Path]:
    """If rows were expired or erased, copy what is live to a new file, and delete the backups.

    The store cannot be used after this. The result is the backups that there were.
    """
    if not (store.own_folder / LINGERING).exists():
        return []
    rewrite(store)
    # The first release's backup holds every monitor's rows.
    backups = sorted([*store.own_folder.glob(BACKUPS), *store.folder.glob(BACKUPS)])
    for backup in backups:
        backup.unlink(missing_ok=True)
    (store.own_folder / LINGERING).unlink()
    return backups


def rewrite(store: Store) -> None:
    """Close the store, and replace it by a copy with nothing in its free space."""
    draft = store.own_folder / "store.draft"
    for leftover in store.own_folder.glob("store.draft*"):
        leftover.unlink()
    store.connection.execute(
        f"CHECKPOINT; ATTACH {literal(draft)} AS rewritten; COPY FROM DATABASE store TO rewritten; DETACH rewritten"
    )
    store.connection.close()
    draft.replace(store.own_folder / STORE_FILE)
