"""Pull new and changed log files into the store."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path

import duckdb

from fairmon.config import WINDOWS_PER_YEAR, Monitor
from fairmon.database import first_row, headline
from fairmon.errors import InputError, listing
from fairmon.ingest.files import open_file
from fairmon.ingest.typed import LogColumns, feature_column, group_column, typed_rows, wanted_columns
from fairmon.monitoring.clock import Part, window_start
from fairmon.monitoring.ledger import LogFile, find_changes
from fairmon.sql import literal, query
from fairmon.store.private import Store

MAX_WINDOWS = 200_000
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
    changes = find_changes(store, monitor, base)
    _prepare_table(store, monitor)
    if not (changes.to_read or changes.to_drop):
        return Loaded(0, 0, 0, set())
    connection.execute(f"CREATE OR REPLACE TEMP TABLE staged AS FROM {store.log} LIMIT 0")
    for file in changes.to_read:
        _stage(store, monitor, base, file)
    replaced = [*(file.path for file in changes.to_read), *changes.to_drop]
    connection.execute("CREATE OR REPLACE TEMP TABLE read_paths AS SELECT unnest($paths)", {"paths": replaced})
    touched = connection.execute(query("merge_log", log=store.log)).fetchall()
    _check_span(store, monitor)
    (n_rows,) = first_row(connection, "SELECT count(*) FROM staged")
    (n_repeats,) = first_row(connection, "SELECT count(*) FROM rivals WHERE loses")
    connection.execute("DROP TABLE staged; DROP TABLE changed; DROP TABLE rivals")
    return Loaded(len(changes.to_read), n_rows, n_repeats, {Part(start, version) for version, start in touched})


def _prepare_table(store: Store, monitor: Monitor) -> None:
    store.connection.execute(query("create_log", log=store.log))
    for column in (*map(group_column, monitor.groups), *map(feature_column, monitor.feature_names)):
        store.connection.execute(f"ALTER TABLE {store.log} ADD COLUMN IF NOT EXISTS {column} VARCHAR")
    if store.replace_setting("windows", window_start(monitor)) not in (None, window_start(monitor)):
        store.connection.execute(f"UPDATE {store.log} SET window_start = {window_start(monitor)}")
        _check_span(store, monitor)


def _stage(store: Store, monitor: Monitor, base: Path, file: LogFile) -> None:
    path = Path(os.path.normpath(base / file.path))
    log = LogColumns(monitor.time, monitor.id, monitor.model_version, monitor.feature_names)
    source = open_file(store.connection, path, wanted_columns(monitor, log))
    for note in source.notes:
        logger.info(note)
    # Without an id, a file delivered twice is still known by its content.
    own_id = f"'{file.sha256[:16]}:' || row_number"
    roles = {
        "id": f"coalesce(id, {own_id})" if monitor.id else own_id,
        "model_version": "coalesce(model_version, '')" if monitor.model_version else "''",
    }
    try:
        store.connection.execute(
            f"INSERT INTO staged BY NAME SELECT COLUMNS(lambda name: name NOT IN ('id', 'model_version')), "
            f"{roles['id']} AS id, {roles['model_version']} AS model_version, {literal(file.path)} AS path, "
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
