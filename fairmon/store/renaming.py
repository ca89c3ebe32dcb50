"""Give everything that is stored of a monitor to a new name."""

import shutil
from pathlib import Path

from fairmon.sql import identifier, literal
from fairmon.store.layout import BACKUPS, GX_FOLDER, STORE_FILE, monitor_folder
from fairmon.store.private import Store, open_store, rewrite
from fairmon.store.published import mark_unpublished
from fairmon.store.schema import log_tables, tables_by_monitor

MODELS_FOLDER = "models"


def first_run(store: Store) -> str | None:
    """Its time, which tells one history from another. It is None until a run has completed."""
    found: str | None = store.value("SELECT min(run_at)::VARCHAR FROM own(runs)")
    return found


def first_run_of(folder: Path, name: str) -> str | None:
    if not (monitor_folder(folder, name) / STORE_FILE).exists():
        return None
    with open_store(folder, name) as store:
        return first_run(store)


def rename_monitor(store: Store, old: str) -> None:
    """To `store.monitor`, in place of whatever that has stored. Call it when no transaction is open."""
    models = store.folder / MODELS_FOLDER
    # Copied first and removed last, so that a crash leaves each name's records with their files.
    _copy_models(models / old, models / store.monitor)
    with open_store(store.folder, old) as earlier:
        sources = [table.rpartition("/")[2] for table in log_tables(earlier.connection)]
    _copy_history(store, old, sources)
    mark_unpublished(store.folder, store.monitor)
    forget_history(store, old)


def forget_history(store: Store, old: str) -> None:
    """An empty store is left, so that publishing takes the old name out."""
    with open_store(store.folder, old) as earlier:
        mark_unpublished(store.folder, old)
        with earlier.transaction():
            _empty(earlier)
        rewrite(earlier)
        shutil.rmtree(earlier.own_folder / GX_FOLDER, ignore_errors=True)  # The next run writes it for the new name.
        for backup in earlier.own_folder.glob(BACKUPS):
            backup.replace(store.own_folder / backup.name)
    models = store.folder / MODELS_FOLDER
    if (models / old).is_dir() and not (models / old).samefile(models / store.monitor):
        shutil.rmtree(models / old)


def _copy_history(store: Store, old: str, sources: list[str]) -> None:
    new, tables = store.monitor, tables_by_monitor(store.connection)
    store.execute(f"ATTACH {literal(monitor_folder(store.folder, old) / STORE_FILE)} AS earlier (READ_ONLY)")
    try:
        with store.transaction():
            _empty(store)
            for table in map(identifier, tables):
                renamed = f"if(monitor = '', '', {literal(new)}) AS monitor"
                store.execute(f"INSERT INTO {table} BY NAME SELECT * REPLACE ({renamed}) FROM earlier.{table}")
            old_folder, new_folder = (f"{MODELS_FOLDER}/{name}/" for name in (old, new))
            store.update("models", f"artifact = {literal(new_folder)} || artifact[{len(old_folder) + 1}:]")
            for source in sources:
                old_log, new_log = (identifier(f"{name}/{source}") for name in (old, new))
                store.execute(f"CREATE TABLE logs.{new_log} AS FROM earlier.logs.{old_log}")
    finally:
        store.execute("DETACH earlier")


def _empty(store: Store) -> None:
    for table in tables_by_monitor(store.connection):
        store.clear(identifier(table))
    for table in log_tables(store.connection):
        store.execute(f"DROP TABLE logs.{identifier(table)}")


def _copy_models(old: Path, new: Path) -> None:
    if old.is_dir() and not (new.is_dir() and old.samefile(new)):
        shutil.copytree(old, new, dirs_exist_ok=True)
