"""Read one file or query into stored rows. Every engine runs this, each in its own processes."""

import hashlib
import json
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from fairmon.config import Monitor
from fairmon.config.secrets import expand, redact
from fairmon.config.sources import Role
from fairmon.database import Connection
from fairmon.errors import FairmonError, InputError, OperationalError
from fairmon.ingest.erased import ErasedKeys
from fairmon.ingest.fetching import fetched
from fairmon.ingest.formats.files import open_file, unreadable
from fairmon.ingest.layout import row_schema
from fairmon.ingest.locations import Located, partition_values
from fairmon.ingest.narrowing import OUTSIDE
from fairmon.ingest.selecting import select_rows, wanted_from
from fairmon.ingest.source import EmptyFileError
from fairmon.scratch import scratch_file
from fairmon.sql import literal, literals

_BATCH_ROWS = 1 << 19
# All that is kept of a row outside `where`: enough to find the earlier self that it corrects.
_KEPT_OF_OUTSIDE_ROWS = ("file_id", "row_number", "id", "person", "model_version", "fault", "is_broken")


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
    n_erased: int = 0
    erased_ids: list[str] = field(default_factory=list)  # digests of erased people's new predictions
    first_row: str = ""  # a digest, which a log shares with its copies however far each has grown
    columns: list[str] = field(default_factory=list)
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
            with scratch.cursor() as connection:
                connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
                source = open_file(connection, path, wanted_from(self.monitor, file.role), file.name)
                selection = select_rows(
                    connection, source, self.monitor, file.role, file.file_id, keep_outside=file.keeps_outside
                )
                result.columns, result.notes = selection.columns, selection.notes
                result.n_outside = 0 if file.keeps_outside else selection.n_outside
                rows = self._under_stored_versions(selection.sql)
                rows = self._with_outside_rows_blanked(rows) if file.keeps_outside else rows
                for batch in self._without_erased(connection, rows, file, result):
                    inside = batch
                    if file.keeps_outside:
                        inside = batch.filter(pc.not_equal(batch["fault"], OUTSIDE).fill_null(True))
                        result.n_outside += len(batch) - len(inside)
                    if len(inside) and not result.n_rows:
                        result.first_row = _fingerprint(inside, file)
                    result.n_rows += len(inside)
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

    def _under_stored_versions(self, rows: str) -> str:
        if not self.shortened_versions:
            return rows
        short = r"regexp_replace(model_version, '\.0+$', '')"
        version = f"if(list_contains({literals(self.shortened_versions)}, {short}), {short}, model_version)"
        return f"SELECT * REPLACE ({version} AS model_version) FROM ({rows})"

    def _with_outside_rows_blanked(self, rows: str) -> str:
        blanked = (name for name in row_schema(self.monitor).names if name not in _KEPT_OF_OUTSIDE_ROWS)
        cells = ", ".join(f"if(fault = {literal(OUTSIDE)}, NULL, {name}) AS {name}" for name in blanked)
        return f"SELECT * REPLACE ({cells}) FROM ({rows})"

    def _without_erased(
        self, connection: Connection, rows: str, file: FileToRead, result: ReadResult
    ) -> Iterator[pa.RecordBatch]:
        if not self.erased:
            yield from connection.sql(rows).to_arrow_reader(_BATCH_ROWS)
            return
        by_id, by_person = (self.erased.condition(kind, connection.register) for kind in ("id", "person"))
        marked = f"SELECT *, {by_id} AS by_id, {by_person} AS by_person FROM ({rows})"
        for batch in connection.sql(marked).to_arrow_reader(_BATCH_ROWS):
            is_erased = pc.or_(batch["by_id"], batch["by_person"])
            # Labels and features know a person only by the ids of their predictions.
            new_ids = batch["id"].filter(pc.and_not(batch["by_person"], batch["by_id"])).drop_null()
            result.erased_ids += map(self.erased.digest, new_ids.to_pylist())
            # A pull that looks back meets the same erased rows again.
            result.n_erased += len(new_ids) if file.cursor else is_erased.true_count
            yield batch.filter(pc.invert(is_erased)).drop_columns(["by_id", "by_person"])


def _fingerprint(batch: pa.RecordBatch, file: FileToRead) -> str:
    (row,) = batch.select(["id", "time", "score", "decision", "model_version"]).slice(0, 1).to_pylist()
    described = json.dumps([row, partition_values(file.name)], default=str)
    return hashlib.sha256(described.encode()).hexdigest()[:16]
