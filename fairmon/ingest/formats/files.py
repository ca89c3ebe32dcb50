"""Open each file with the reader for its format."""

import glob
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import duckdb

from fairmon.config.secrets import redact
from fairmon.config.spelling import loose
from fairmon.database import Connection, temporary_name
from fairmon.errors import InputError, OperationalError
from fairmon.ingest.fetching import fetched
from fairmon.ingest.formats.delimited import read_delimited
from fairmon.ingest.formats.json_lines import read_json_lines
from fairmon.ingest.formats.workbooks import read_workbook
from fairmon.ingest.locations import Located, locate, partition_values
from fairmon.ingest.source import Column, EmptyFileError, Source, Wanted, described
from fairmon.ingest.timeouts import DEFAULT_TIMEOUT
from fairmon.sql import literal

__all__ = ["fetched", "open_file", "open_files", "open_located", "unreadable"]

# What compression and log rotation add to a name, as in app.jsonl.1.gz and app.csv-20240131.
_ADDED_TO_NAME = re.compile(r"([.-]\d[\d_T-]*)?(\.gz|\.bz2|\.zst)?$")


def open_files(connection: Connection, patterns: Iterable[str | Path], wanted: Wanted) -> list[Source]:
    """Each file that the paths, globs, folders and URLs name, once."""
    found: dict[Path, Located] = {}
    for pattern in map(str, patterns):
        if not (matches := locate(pattern)):
            pipe = " (a pipe cannot be read)" if Path(pattern).is_fifo() else ""
            raise InputError(f"{redact(pattern, pattern)}: there is no such file{pipe}.")
        found |= {Path(file.address).resolve(): file for file in matches}
    return [open_located(connection, file, wanted) for file in sorted(found.values(), key=lambda file: file.address)]


def open_located(
    connection: Connection,
    file: Located,
    wanted: Wanted,
    options: Mapping[str, Any] | None = None,
    name: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Source:
    """A file anywhere, or a part of a table, for as long as the connection lasts."""
    with fetched(file, wanted, options, timeout) as path:
        source = open_file(connection, path, wanted, name or redact(file.address, file.address))
        if path == Path(file.address) or not source.relation.startswith("read_parquet"):
            return source
        # Parquet is read in place, and this copy is about to go.
        table = temporary_name()
        connection.execute(f"CREATE TEMP TABLE {table} AS SELECT *, file_row_number FROM {source.relation}")
        return replace(source, relation=table)


def open_file(connection: Connection, path: Path, wanted: Wanted, name: str | None = None) -> Source:
    """`name` is where the file came from, if `path` is a copy."""
    name = name or str(path)
    try:
        source = _read(connection, path, wanted)
    except InputError as error:
        raise type(error)(str(error).replace(str(path), name)) from error
    except duckdb.Error as error:
        raise unreadable(name, error) from error
    except PermissionError as error:
        raise InputError(f"{name}: cannot be read. {error.strerror}.") from error
    own = {loose(column.name) for column in source.columns}
    folders = [
        Column(key, "NULL::VARCHAR" if value is None else literal(value))
        for key, value in partition_values(name).items()
        if loose(key) not in own
    ]
    notes = [note.replace(str(path), name) for note in source.notes]
    return replace(source, name=name, columns=[*source.columns, *folders], notes=notes)


def unreadable(name: str, error: Exception) -> InputError | OperationalError:
    is_the_machine = isinstance(error, duckdb.OutOfMemoryException) or "No space left" in str(error)
    cause = str(error).partition("\n")[0]
    return (OperationalError if is_the_machine else InputError)(f"{name}: cannot be read. {cause}")


def _read(connection: Connection, path: Path, wanted: Wanted) -> Source:
    suffix = Path(_ADDED_TO_NAME.sub("", path.name.lower(), count=1) or path.name).suffix
    with path.open("rb") as file:
        start = file.read(4)
    if not start:
        raise EmptyFileError(f"{path}: the file is empty.")
    if start == b"PAR1" or suffix in (".parquet", ".pq"):
        relation = f"read_parquet({literal(glob.escape(str(path.absolute())))}, hive_partitioning = false)"
        return Source(str(path), relation, described(connection, relation), "file_row_number + 1")
    if suffix in (".jsonl", ".ndjson", ".json") or start.startswith(b'{"'):
        return read_json_lines(connection, path, wanted)
    if suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
        return read_workbook(connection, path, wanted)
    return read_delimited(connection, path, wanted)
