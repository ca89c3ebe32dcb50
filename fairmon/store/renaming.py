"""Give everything that is stored of a monitor to a new name."""

import shutil
from pathlib import Path

from fairmon.database import Connection
from fairmon.sql import identifier, literal
from fairmon.store.private import Store

MODELS_FOLDER = "models"


def stored_monitors(connection: Connection) -> list[str]:
    """Those that have completed a run, from the store or the published file."""
    return [name for (name,) in connection.execute("SELECT DISTINCT monitor FROM runs ORDER BY ALL").fetchall()]


def rename_monitor(store: Store, old: str) -> None:
    """To `store.monitor`, in place of whatever that has stored. Call it when no transaction is open."""
    new, models = store.monitor, store.folder / MODELS_FOLDER
    # Copied first and removed last, so that a crash leaves each name's records with their files.
    _copy_models(models / old, models / new)
    own = "database_name = current_database()"
    with store.transaction():
        listed = (
            f"SELECT table_name FROM duckdb_columns() WHERE {own} AND schema_name = 'main' AND column_name = 'monitor'"
        )
        for (table,) in store.tuples(listed):
            store.clear(identifier(table))
            store.execute(f"UPDATE {identifier(table)} SET monitor = {literal(new)} WHERE monitor = {literal(old)}")
        old_folder, new_folder = (f"{MODELS_FOLDER}/{name}/" for name in (old, new))
        store.update("models", f"artifact = {literal(new_folder)} || artifact[{len(old_folder) + 1}:]")
        for (table,) in store.tuples(f"SELECT table_name FROM duckdb_tables() WHERE {own} AND schema_name = 'logs'"):
            monitor, _, source = table.rpartition("/")
            if monitor == old:
                # Table names ignore letter case, so a name that differs only in that is the same table.
                renamed = identifier(f"{new}/{source}")
                if new.lower() != old.lower():
                    store.execute(f"DROP TABLE IF EXISTS logs.{renamed}")
                store.execute(f"ALTER TABLE logs.{identifier(table)} RENAME TO {renamed}")
    if (models / old).is_dir() and not (models / old).samefile(models / new):
        shutil.rmtree(models / old)


def _copy_models(old: Path, new: Path) -> None:
    if old.is_dir() and not (new.is_dir() and old.samefile(new)):
        shutil.copytree(old, new, dirs_exist_ok=True)
