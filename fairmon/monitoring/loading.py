"""Pull new and changed log files into the store."""

import hashlib
import json
import logging
import os
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa

from fairmon.config import WINDOWS_PER_YEAR, Monitor
from fairmon.database import first_row, headline
from fairmon.errors import InputError, listing
from fairmon.ingest.files import find_files, open_file
from fairmon.ingest.typed import LogColumns, feature_column, group_column, typed_rows, wanted_columns
from fairmon.monitoring.clock import Part, window_start
from fairmon.sql import literal, query
from fairmon.store.private import Store

MAX_WINDOWS = 200_000
# A change to any of these changes what a file's rows are.
_READING_KEYS = (
    *("id", "time", "model_version", "score", "raw_score", "label", "decision", "weight", "person"),
    *("groups", "features", "where", "decimal", "date_order"),
)
logger = logging.getLogger("fairmon")


@dataclass(frozen=True)
class Loaded:
    n_files: int
    n_rows: int
    n_repeats: int
    touched: set[Part]


def load_logs(store: Store, monitor: Monitor, base: Path) -> Loaded:
    """A changed file replaces its rows. The rows of a file that is gone stay."""
    connection = store.connection
    _prepare_table(store, monitor)
    reading = json.dumps({key: getattr(monitor, key) for key in _READING_KEYS})
    read_all = store.replace_setting("reading", reading) != reading
    known = {row["path"]: row for row in store.records("FROM files WHERE monitor = $monitor")}
    connection.execute(f"CREATE OR REPLACE TEMP TABLE staged AS FROM {store.log} LIMIT 0")

    paths = [path for path in find_files(monitor.patterns, base) if store.folder not in path.parents]
    seen, read = [], []
    for path in paths:
        name, status = Path(os.path.relpath(path, base)).as_posix(), path.stat()
        entry = {"path": name, "size": status.st_size, "modified_ns": status.st_mtime_ns}
        if not read_all and entry.items() <= known.get(name, {}).items():
            continue
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        seen.append(entry | {"sha256": digest})
        if read_all or known.get(name, {}).get("sha256") != digest:
            _stage(store, monitor, path, name, digest)
            read.append(name)
    if not paths and not known:
        raise InputError(f"predictions: no file matches {listing(monitor.patterns)} in {base}.")
    if read_all and (gone := len(known.keys() - set(read))):
        logger.info("%s: %d file(s) are gone, and their rows stay as they were first read.", store.monitor, gone)
    if seen:
        store.clear("files", "list_contains($paths, path)", paths=[entry["path"] for entry in seen])
        store.append("files", pa.Table.from_pylist(seen))
    if not read:
        return Loaded(0, 0, 0, set())

    connection.execute("CREATE OR REPLACE TEMP TABLE read_paths AS SELECT unnest($paths)", {"paths": read})
    touched = connection.execute(query("merge_log", log=store.log)).fetchall()
    _check_span(store, monitor)
    (n_rows,) = first_row(connection, "SELECT count(*) FROM staged")
    (n_repeats,) = first_row(connection, "SELECT count(*) FROM rivals WHERE loses")
    connection.execute("DROP TABLE staged; DROP TABLE changed; DROP TABLE rivals")
    return Loaded(len(read), n_rows, n_repeats, {Part(start, version) for version, start in touched})


def _prepare_table(store: Store, monitor: Monitor) -> None:
    store.connection.execute(query("create_log", log=store.log))
    for column in (*map(group_column, monitor.groups), *map(feature_column, monitor.features)):
        store.connection.execute(f"ALTER TABLE {store.log} ADD COLUMN IF NOT EXISTS {column} VARCHAR")
    if store.replace_setting("windows", window_start(monitor)) not in (None, window_start(monitor)):
        store.connection.execute(f"UPDATE {store.log} SET window_start = {window_start(monitor)}")
        _check_span(store, monitor)


def _stage(store: Store, monitor: Monitor, path: Path, name: str, digest: str) -> None:
    log = LogColumns(monitor.time, monitor.id, monitor.model_version, monitor.features, monitor.date_order)
    source = open_file(store.connection, path, wanted_columns(monitor, log))
    for note in source.notes:
        logger.info(note)
    # Without an id, a file delivered twice is still known by its content.
    own_id = f"'{digest[:16]}:' || row_number"
    roles = {
        "id": f"coalesce(id, {own_id})" if monitor.id else own_id,
        "model_version": "coalesce(model_version, '')" if monitor.model_version else "''",
    }
    try:
        store.connection.execute(
            f"INSERT INTO staged BY NAME SELECT COLUMNS(lambda name: name NOT IN ('id', 'model_version')), "
            f"{roles['id']} AS id, {roles['model_version']} AS model_version, {literal(name)} AS path, "
            f"false AS superseded, {window_start(monitor)} AS window_start "
            f"FROM ({typed_rows(store.connection, source, monitor, log)})"
        )
    except (duckdb.DataError, duckdb.ProgrammingError) as error:
        raise InputError(f"{path}: cannot be read. {headline(error)}") from error


def _check_span(store: Store, monitor: Monitor) -> None:
    spans = store.connection.execute(f"SELECT min(time), max(time) FROM {store.log} GROUP BY model_version").fetchall()
    if not spans:
        where = f" where {monitor.where}" if monitor.where else ""
        raise InputError(f"predictions: {listing(monitor.patterns)} holds no rows{where}.")
    years = sum((last - first).total_seconds() for first, last in spans) / (365.25 * 86400)
    if years * WINDOWS_PER_YEAR[monitor.window] + len(spans) > MAX_WINDOWS:
        first, last = min(spans)[0], max(last for _, last in spans)
        raise InputError(
            f"Column {monitor.time!r} runs from {first} to {last} in {len(spans):,} model version(s), which is more "
            f"than the limit of {MAX_WINDOWS:,} windows. Correct the times, or use a longer window."
        )
