"""Where things are in a project's store folder."""

import os
from pathlib import Path

from fairmon.text import fingerprint

AUDIT_FILE, STORE_FILE, LOCK_FILE = "audit.duckdb", "store.duckdb", "store.lock"
IDLE_FILE, GX_FOLDER = "idle.json", "gx"
MONITORS_FOLDER, BACKUPS = "monitors", "store.v*"
# While this file exists, deleted rows may linger in a store's free space and in backups.
LINGERING = "store.lingering"


def folder_name(monitor: str) -> str:
    """Some file systems ignore letter case, and a rename may change nothing else."""
    return monitor if monitor == monitor.lower() else f"{monitor}+{fingerprint(monitor, length=4)}"


def monitor_folder(store: Path, monitor: str) -> Path:
    return store / MONITORS_FOLDER / folder_name(monitor)


def monitor_of(file: Path) -> str:
    """The monitor in whose folder a file is."""
    return file.parent.name.partition("+")[0]


def monitors_with(store: Path, file: str) -> list[str]:
    """The monitors whose folder holds a file of this name."""
    return sorted(map(monitor_of, store.glob(f"{MONITORS_FOLDER}/*/{file}")))


def has_store(store: Path) -> bool:
    """Whether any monitor has one, if only in the first release's shared file, or in an upgrade that was cut short."""
    return (store / STORE_FILE).exists() or any(store.glob(f"{MONITORS_FOLDER}*/*/{STORE_FILE}"))


def write_whole(path: Path, text: str, mode: int) -> None:
    """A reader finds the old text or the new, and never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.touch(mode)
        draft.chmod(mode)
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
