"""Read one file or query into stored rows. Every engine runs this, each in its own processes."""

import hashlib
import json
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from fairmon.config import Monitor
from fairmon.config.secrets import expand, redact
from fairmon.config.sources import Role
from fairmon.database import Connection, cursor_on
from fairmon.errors import FairmonError, InputError, OperationalError
from fairmon.ingest.erased import ErasedKeys
from fairmon.ingest.fates import Fate
from fairmon.ingest.fetching import fetched
from fairmon.ingest.formats.files import open_file, unreadable
from fairmon.ingest.layout import HOUR_MARK, IS_OUTSIDE, erased_mark, row_schema
from fairmon.ingest.locations import Located, partition_values
from fairmon.ingest.narrowing import OUTSIDE
from fairmon.ingest.other_fields import MOST_FIELDS, other_fields
from fairmon.ingest.row_order import check_row_order
from fairmon.ingest.selecting import select_rows, wanted_from
from fairmon.ingest.source import EmptyFileError, Source
from fairmon.scratch import scratch_file
from fairmon.sql import literals, query
from fairmon.text import fingerprint

_BATCH_ROWS = 1 << 19
# Enough for a correction, an erasure and the retention to find the row and its labels.
_KEPT_OF_OUTSIDE_ROWS = (
    *("file_id", "row_number", "cursor_value", "fault", "is_broken"),
    *("id", "person", "model_version", "time", "time_is_utc"),
)


@dataclass(frozen=True)
class FileToRead:
    """A file that is new or may have changed, or a query."""

    file_id: int
    role: Role
    name: str
    located: Located | None  # None for a query
    known_sha256: str | None = None  # content that need not be read again
    cursor: str | None = None
    keeps_outside: bool = False  # rows outside `where` are stored too, with that as their fault
    is_alone: bool = True  # its source has no other file

    @property
    def size(self) -> int:
        return self.located.size if self.located else 0


@dataclass
class ReadResult:
    """What reading a file found. If it has a fault, any rows that came before it are void."""

    file_id: int
    sha256: str = ""
    is_unchanged: bool = False
    n_rows: int = 0  # neither outside `where` nor erased
    n_outside: int = 0
    n_stored: int = 0  # with those outside `where` that are kept
    unstored: list[tuple[str, str, int]] = field(default_factory=list)  # a fate, a mark, and how many rows have both
    erased_ids: list[str] = field(default_factory=list)  # digests of erased people's new predictions
    first_row: str = ""  # a digest, which a log shares with its copies however far each has grown
    columns: list[str] = field(default_factory=list)
    # Of a file that may leave fields out: their names, and what it has in place of a group.
    fields: list[str] = field(default_factory=list)
    other_fields: list[dict[str, Any]] = field(default_factory=list)
    cursor: str | None = None
    notes: list[str] = field(default_factory=list)
    fault: str | None = None
    is_operational: bool = False

    @property
    def error(self) -> FairmonError:
        return (OperationalError if self.is_operational else InputError)(self.fault)


@dataclass(frozen=True)
class SourceReader:
    monitor: Monitor
    base: Path
    erased: ErasedKeys = field(default_factory=ErasedKeys)
    # The first release stored the model version 2.0 as 2. Where it has, that version keeps its name and incidents.
    shortened_versions: tuple[str, ...] = ()

    def read(self, file: FileToRead, result: ReadResult, scratch: Connection) -> Generator[pa.RecordBatch]:
        """The rows, in the form of `row_schema`. The result is complete once they have all been taken.

        `scratch` is a database in memory, which many reads can share.
        """
        templates = self.monitor.feeds[file.role].templates
        try:
            try:
                yield from self._read(file, result, scratch)
            except (duckdb.Error, pa.ArrowException) as error:
                raise unreadable(file.name, error) from None
            except (FileNotFoundError, EmptyFileError):
                # A log that was rotated a moment ago, or that nothing has been written to yet.
                result.notes.append(f"{file.name}: the file is empty.")
            except PermissionError as error:
                raise InputError(f"{file.name}: cannot be read. {error.strerror}.") from None
            except OSError as error:
                raise (
                    OperationalError(f"{file.name}: {error}") if error.errno else unreadable(file.name, error)
                ) from None
        except FairmonError as error:
            result.fault, result.is_operational = redact(error, *templates), isinstance(error, OperationalError)

    def _read(self, file: FileToRead, result: ReadResult, scratch: Connection) -> Iterator[pa.RecordBatch]:
        with self._fetched(file, result) as path:
            with path.open("rb") as content:
                result.sha256 = hashlib.file_digest(content, "sha256").hexdigest()
            result.is_unchanged = result.sha256 == file.known_sha256
            if result.is_unchanged or (file.located is None and not path.stat().st_size):
                return
            with cursor_on(scratch) as connection:
                wanted, cursor = wanted_from(self.monitor, file.role), self.monitor.feeds[file.role].cursor
                wanted = replace(wanted, names=[*wanted.names, cursor]) if cursor else wanted
                source = open_file(connection, path, wanted, file.name)
                selection = select_rows(connection, source, self.monitor, file.role, file.file_id, keep_outside=True)
                result.columns, result.notes, result.n_outside = selection.columns, selection.notes, selection.n_outside
                if file.role in ("labels", "demographics") and not cursor:
                    is_in_table = bool(file.located and file.located.table)
                    result.notes += check_row_order(
                        connection, path, source, wanted, self.monitor, file.role, is_in_table=is_in_table
                    )
                if self._may_lack_a_group(file, source):
                    result.fields = [column.name for column in source.columns][:MOST_FIELDS]
                    result.other_fields = list(other_fields(connection, path, source, wanted, self.monitor))
                rows = self._under_stored_versions(selection.sql)
                rows = _with_cursor_values(rows, source, cursor) if cursor else rows
                for batch in self._rows_to_store(connection, rows, file, result):
                    inside = batch
                    if file.keeps_outside:
                        inside = batch.filter(pc.not_equal(batch["fault"], OUTSIDE).fill_null(True))
                    if len(inside) and not result.n_rows:
                        result.first_row = _fingerprint(inside, file)
                    result.n_rows += len(inside)
                    result.n_stored += len(batch)
                    yield batch

    @contextmanager
    def _fetched(self, file: FileToRead, result: ReadResult) -> Iterator[Path]:
        feed = self.monitor.feeds[file.role]
        if file.located:
            wanted = wanted_from(self.monitor, file.role)
            with fetched(file.located, wanted, feed.options, feed.timeout_seconds) as path:
                yield path
            return
        from fairmon.ingest.databases import pull

        assert feed.url and feed.query
        with scratch_file(".jsonl") as path:
            try:
                url, timeout = expand(feed.url), feed.timeout_seconds
                result.cursor = pull(url, feed.query, self.base, path, feed.cursor, file.cursor, feed.overlap, timeout)
            except FairmonError as error:
                raise type(error)(f"{file.name}: {error}") from None
            yield path

    def _may_lack_a_group(self, file: FileToRead, source: Source) -> bool:
        """Whether it can lack one that other files of its source have, and still be read."""
        if self.monitor.demographics:
            return file.role == "demographics" and not file.is_alone
        return file.role == "predictions" and source.is_sparse

    def _under_stored_versions(self, rows: str) -> str:
        if not self.shortened_versions:
            return rows
        short = r"regexp_replace(model_version, '\.0+$', '')"
        version = f"if(list_contains({literals(self.shortened_versions)}, {short}), {short}, model_version)"
        return f"SELECT * REPLACE ({version} AS model_version) FROM ({rows})"

    def _rows_to_store(
        self, connection: Connection, rows: str, file: FileToRead, result: ReadResult
    ) -> Iterator[pa.RecordBatch]:
        """The others are counted in `result`."""
        if not (self.erased or result.n_outside):
            yield from connection.sql(rows).to_arrow_reader(_BATCH_ROWS)
            return
        names = row_schema(self.monitor).names
        cells = [
            name if name in _KEPT_OF_OUTSIDE_ROWS else f"if({IS_OUTSIDE}, NULL, {name}) AS {name}" for name in names
        ]
        by_id, by_person = (self.erased.condition(kind, connection.register) for kind in ("id", "person"))
        mark = erased_mark(self.monitor, file.role, self.erased) if self.erased else "''"
        sql = query(
            "marked_rows",
            rows=rows,
            cells=", ".join(cells),
            is_outside=IS_OUTSIDE,
            keeps_outside=file.keeps_outside,
            by_id=by_id,
            by_person=by_person,
            hour_mark=HOUR_MARK,
            erased_mark=mark,
        )
        for batch in connection.sql(sql).to_arrow_reader(_BATCH_ROWS):
            result.erased_ids += map(self.erased.digest, batch["newly_erased_id"].drop_null().to_pylist())
            for fate in (Fate.OUTSIDE_WHERE, Fate.ERASED):
                counts = batch["mark"].filter(pc.equal(batch["fate"], fate.value)).value_counts().to_pylist()
                result.unstored += [(fate.value, count["values"], count["counts"]) for count in counts]
            yield batch.select(names).filter(batch["fate"].is_null())


def _with_cursor_values(rows: str, source: Source, cursor: str) -> str:
    values = f"SELECT {source.row_number} AS row_number, {source.column(cursor, 'cursor').text} AS place"
    values += f" FROM {source.relation}"
    return f"SELECT * EXCLUDE (place) REPLACE (place AS cursor_value) FROM ({rows}) JOIN ({values}) USING (row_number)"


def _fingerprint(batch: pa.RecordBatch, file: FileToRead) -> str:
    (row,) = batch.select(["id", "time", "score", "decision", "model_version"]).slice(0, 1).to_pylist()
    return fingerprint(json.dumps([row, partition_values(file.name)], default=str), length=16)
