"""Which log files a monitor has read, and which it must read now."""

import hashlib
import json
import logging
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

import pyarrow as pa

from fairmon.config import Monitor
from fairmon.errors import InputError, listing
from fairmon.ingest.files import find_files
from fairmon.store.private import Store

# A change to any of these changes what a file's rows are.
_READING_KEYS = (
    *("id", "time", "model_version", "score", "raw_score", "label", "decision", "weight", "person"),
    *("groups", "feature_names", "where", "decimal", "date_order"),
)
# A log that was just rotated is among the last few files to have been written.
_ROTATION_CANDIDATES = 3
logger = logging.getLogger("fairmon")


@dataclass(frozen=True)
class LogFile:
    path: str  # relative to the configuration
    size: int
    modified_ns: int
    sha256: str


@dataclass(frozen=True)
class Changes:
    to_read: list[LogFile]
    to_drop: list[str]


def find_changes(store: Store, monitor: Monitor, base: Path) -> Changes:
    """Compare the files with the ledger, and bring the ledger up to date."""
    rows = store.records("SELECT * EXCLUDE (monitor) FROM files WHERE monitor = $monitor ORDER BY modified_ns")
    known = {row["path"]: LogFile(**row) for row in rows}
    paths = {
        Path(os.path.relpath(path, base)).as_posix(): path
        for path in find_files(monitor.patterns, base)
        if store.folder not in path.parents
    }
    patterns = listing(monitor.patterns, most=len(monitor.patterns))
    if store.replace_setting("patterns", patterns) != patterns and not paths:
        raise InputError(f"predictions: no file matches {patterns} in {base}.")
    if not paths:
        logger.warning("%s: no file matches %s any more, so nothing new is being watched.", store.monitor, patterns)

    gone = [file for name, file in known.items() if not (base / name).exists()]
    read_all = _reading_changed(store, monitor, len(gone))
    # A file that is there but no longer matches was taken out of the monitor on purpose.
    to_drop = [name for name in known if name not in paths and (base / name).exists()]
    seen = []
    for name, path in paths.items():
        status, before = path.stat(), known.get(name)
        if read_all or not before or (before.size, before.modified_ns) != (status.st_size, status.st_mtime_ns):
            seen.append(LogFile(name, status.st_size, status.st_mtime_ns, _digest(path, status.st_size)))
            if not (before or monitor.id):
                to_drop += _grown_from(path, gone[-_ROTATION_CANDIDATES:])
    if outdated := [*to_drop, *(file.path for file in seen)]:
        store.clear("files", "list_contains($paths, path)", paths=outdated)
    if seen:
        store.append("files", pa.Table.from_pylist([asdict(file) for file in seen]))
    unchanged = set() if read_all else {(file.path, file.sha256) for file in known.values()}
    return Changes([file for file in seen if (file.path, file.sha256) not in unchanged], to_drop)


def _digest(path: Path, size: int) -> str:
    """Of the file's first `size` bytes."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(min(size - file.tell(), 1 << 20)):
            digest.update(block)
    return digest.hexdigest()


def _grown_from(path: Path, gone: Iterable[LogFile]) -> list[str]:
    """The earlier names of a log that grew and was then renamed. Without ids, its rows would count twice."""
    return [file.path for file in gone if _digest(path, file.size) == file.sha256]


def _reading_changed(store: Store, monitor: Monitor, n_gone: int) -> bool:
    reading = json.dumps({key: getattr(monitor, key) for key in _READING_KEYS})
    previous = store.replace_setting("reading", reading)
    if previous and previous != reading and n_gone:
        before = json.loads(previous)
        lacking = [key for key in ("score", "decision", "weight") if getattr(monitor, key) and not before[key]]
        if lacking or (before["raw_score"] and not monitor.raw_score):
            raise InputError(
                f"{(lacking or ['raw_score'])[0]} changed, but {n_gone} file(s) are gone and cannot be read again, "
                "so their results would be lost. Restore them, or make the change under a new monitor name."
            )
        logger.info("%s: %d file(s) are gone, and their rows stay as they were first read.", store.monitor, n_gone)
    return previous != reading
