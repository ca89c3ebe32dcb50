"""Open each file with the reader for its format."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import duckdb

from fairmon.config.secrets import redact
from fairmon.database import Connection, headline, temporary_name
from fairmon.errors import InputError, OperationalError
from fairmon.ingest.fetching import fetched
from fairmon.ingest.formats.delimited import read_delimited
from fairmon.ingest.formats.json_lines import read_json_lines
from fairmon.ingest.formats.parquet import read_parquet
from fairmon.ingest.formats.text import open_text, watch_stray_bytes
from fairmon.ingest.formats.workbooks import read_workbook
from fairmon.ingest.locations import Located, folder_time, locate, partition_values, unread
from fairmon.ingest.nested.flatten import flattened
from fairmon.ingest.source import Column, EmptyFileError, Source, Wanted
from fairmon.ingest.timeouts import DEFAULT_TIMEOUT
from fairmon.sql import literal
from fairmon.text import listing

# What compression and log rotation add to a name, as in app.jsonl.1.gz and app.csv-20240131.
_ADDED_TO_NAME = re.compile(r"([.-]\d[\d_T-]*)?(\.gz|\.bz2|\.zst)?$")
FOLDER_TIME = "folder_time"
_OTHER_FORMATS = {b"ORC": "ORC", b"Obj\x01": "Avro", b"ARROW1": "Arrow IPC", b"SQLite format": "SQLite"}
_OTHER_FORMATS |= {b"PK\x03\x04": "a zip archive", b"<stata_dta>": "Stata's format", b"$FL2": "SPSS's format"}
_OTHER_FORMATS |= {b"HEADER RECORD***": "SAS's transport format"}


def find_files(patterns: Iterable[str | Path]) -> tuple[list[Located], list[str]]:
    """Each file that the paths, globs, folders and URLs name, once, and a note on any that are skipped.

    They are in order of name, with 9 before 10.
    """
    found, skipped = dict[Path, Located](), set[str]()
    for pattern in map(str, patterns):
        if not (matches := locate(pattern, on_skip=skipped.add)):
            pipe = " (a pipe cannot be read)" if Path(pattern).is_fifo() else ""
            raise InputError(f"{redact(pattern, pattern)}: there is no such file{pipe}.")
        found |= {Path(file.address).resolve(): file for file in matches}
    files = sorted(found.values(), key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.address))
    names = [redact(address, address) for address in unread(skipped, files)]
    return files, [skipped_note(listing(names))] if names else []


def skipped_note(what: str) -> str:
    return f"Skipped, as the name marks it as hidden or unfinished: {what}. To read one, name it in full."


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
        if path == Path(file.address) or not _is_parquet(path):
            return source
        # Parquet is read in place, and this copy is about to go.
        table = temporary_name()
        try:
            connection.execute(f"CREATE TEMP TABLE {table} AS FROM {source.relation}")
        except duckdb.Error as error:
            raise unreadable(source.name, error) from error
        return replace(source, relation=table)


def open_file(connection: Connection, path: Path, wanted: Wanted, name: str | None = None) -> Source:
    """`name` is where the file came from, if `path` is a copy."""
    name = name or str(path)
    strays = watch_stray_bytes()

    def read(raw: Wanted) -> Source:
        found = _read(connection, path, raw)
        return replace(found, header=[column.name for column in found.columns]).without_copies(connection, raw)

    try:
        source = flattened(connection, read, wanted)
        notes = [*source.notes, *_describe_strays(connection, source, wanted, strays)]
    except InputError as error:
        raise type(error)(str(error).replace(str(path), name)) from None
    except PermissionError as error:
        raise InputError(f"{name}: cannot be read. {error.strerror}.") from None
    except FileNotFoundError:
        raise EmptyFileError(f"{name}: the file is gone.") from None
    except (duckdb.Error, OSError, MemoryError) as error:
        raise unreadable(name, error, path) from None
    folders = [column for column in folder_columns(name, wanted) if not source.has(column.name)]
    notes = [note.replace(str(path), name) for note in notes]
    return replace(source, name=name, columns=[*source.columns, *folders], notes=notes)


def folder_columns(name: str, wanted: Wanted) -> list[Column]:
    """The constant columns that a file has by its place."""
    values = partition_values(name)
    if (wanted.mentions(FOLDER_TIME) or wanted.discovers) and (moment := folder_time(name)):
        # Beside day=2024-01-31/ alone, it would be found twice.
        is_known = not wanted.mentions(FOLDER_TIME) and moment[:10] in values.values() and "hour" not in values
        values = values if is_known else {FOLDER_TIME: moment} | values
    return [Column(key, "NULL::VARCHAR" if value is None else literal(value)) for key, value in values.items()]


def _describe_strays(connection: Connection, source: Source, wanted: Wanted, strays: set[str]) -> list[str]:
    """A note if bytes outside the encoding reach a value that is used, or a name that may be."""
    if not strays:
        return []
    pattern = "|".join(map(re.escape, sorted(strays)))
    used = [column for column in source.columns if wanted.is_used(column.name)]
    named = used if all(map(source.has, wanted.names)) else source.columns
    places = ["the header"] if any(re.search(pattern, column.name) for column in named) else []
    for column in used:
        if source.has_row(connection, f"regexp_matches({column.text}, {literal(pattern)})"):
            places.append(repr(column.name))
    note = (
        f"{source.name}: in {listing(places, show=str)}, bytes that are not {wanted.encoding or 'UTF-8'} were read as "
        'Windows-1252. If the text looks wrong, name its encoding with --encoding (encoding = "shift_jis").'
    )
    return [note] if places else []


def unreadable(name: str, error: Exception, copy: Path | None = None) -> InputError | OperationalError:
    is_the_machine = isinstance(error, duckdb.OutOfMemoryException | MemoryError) or "No space left" in str(error)
    cause = headline(error).replace(str(copy or name), name) or "There is not enough memory."
    is_passing = is_the_machine or getattr(error, "errno", None)
    return (OperationalError if is_passing else InputError)(f"{name}: cannot be read. {cause}")


def _read(connection: Connection, path: Path, wanted: Wanted) -> Source:
    suffix, start = _suffix(path), _first_bytes(path)
    if not start:
        raise EmptyFileError(f"{path}: the file is empty.")
    if _is_parquet(path):
        return read_parquet(connection, path, wanted)
    if suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
        return read_workbook(connection, path, wanted)
    if suffix != ".csv" and (other := next((v for k, v in _OTHER_FORMATS.items() if start.startswith(k)), None)):
        raise InputError(f"{path}: this is {other}, which fairmon cannot read. Use Parquet, CSV, JSON Lines or Excel.")
    with open_text(path, wanted.encoding) as text:
        opening = "".join(text.read(100).split()).lower()
    if suffix in (".jsonl", ".ndjson", ".json") or opening.startswith(('{"', '[{"')):
        return read_json_lines(connection, path, wanted)
    if opening.startswith(("<!doctype", "<html", "<?xml")):
        raise InputError(f"{path}: this is a web page or XML, and no table. A server may be asking you to sign in.")
    return read_delimited(connection, path, wanted)


def _is_parquet(path: Path) -> bool:
    return _suffix(path) in (".parquet", ".pq") or _first_bytes(path).startswith(b"PAR1")


def _suffix(path: Path) -> str:
    return Path(_ADDED_TO_NAME.sub("", path.name.lower(), count=1) or path.name).suffix


def _first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(16)
