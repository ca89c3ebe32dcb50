"""Read files and queries into stored rows. Every engine runs this, each in its own processes."""

import hashlib
from collections import defaultdict
from collections.abc import Generator, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairmon.config import Monitor
from fairmon.config.secrets import expand, redact
from fairmon.config.sources import Role
from fairmon.database import Connection, cursor_on
from fairmon.errors import FairmonError, InputError, OperationalError
from fairmon.ingest.appended import can_be_continued, first_bytes, read_addition
from fairmon.ingest.erased import ErasedKeys
from fairmon.ingest.fetching import fetched
from fairmon.ingest.file_reads import FileToRead, Reading, ReadResult, RowTally
from fairmon.ingest.formats.files import folder_columns, open_file, unreadable
from fairmon.ingest.joined import JoinedSource, ReadApartError, file_of
from fairmon.ingest.layout import HOUR_MARK, IS_OUTSIDE, erased_mark, layout_of, row_schema
from fairmon.ingest.other_fields import MOST_FIELDS, other_fields
from fairmon.ingest.parsed_copies import ParsedCopies
from fairmon.ingest.pieces import Piece, piece_of
from fairmon.ingest.row_order import check_row_order
from fairmon.ingest.selecting import Selection, select_rows, wanted_from
from fairmon.ingest.source import Column, EmptyFileError, Source, Wanted
from fairmon.metrics.arrays import Ints
from fairmon.scratch import scratch_file
from fairmon.sql import literals, query
from fairmon.text import plural

# A multiple of DuckDB's row group.
_BATCH_ROWS = 4 * 122_880
_FEWEST_TO_JOIN, _BYTES_TO_JOIN = 4, 32 << 20
_JOINED = "<joined files>"
# Enough for a correction, an erasure and the retention to find the row and its labels.
_KEPT_OF_OUTSIDE_ROWS = (
    *("file_id", "row_number", "cursor_value", "fault", "is_broken"),
    *("id", "person", "model_version", "time", "time_is_utc"),
)


@dataclass(frozen=True)
class SourceReader:
    monitor: Monitor
    base: Path
    erased: ErasedKeys = field(default_factory=ErasedKeys)
    # The first release stored the model version 2.0 as 2. Where it has, that version keeps its name and incidents.
    shortened_versions: tuple[str, ...] = ()
    copies: ParsedCopies | None = None

    def read_all(self, readings: Sequence[Reading], scratch: Connection) -> Iterator[pa.RecordBatch]:
        """As `read` of each, in any order. Small files of one form are read together."""
        waiting: dict[Hashable, list[tuple[Reading, Piece]]] = defaultdict(list)
        are_many, n_bytes = sum(file.is_small for file, _ in readings) >= _FEWEST_TO_JOIN, 0
        wanted = wanted_from(self.monitor, readings[0].file.role)
        for reading in readings:
            if are_many and reading.file.is_small and (piece := self._piece_of(reading, wanted)):
                folders = tuple(column.name for column in _folders_in_use(reading.file, wanted))
                waiting[piece.form, piece.suffix, folders].append((reading, piece))
                n_bytes += piece.size
            elif not reading.result.is_unchanged:
                yield from self.read(*reading, scratch)
            if n_bytes > _BYTES_TO_JOIN or reading is readings[-1]:
                for alike in waiting.values():
                    yield from self._read_alike(alike, scratch)
                waiting, n_bytes = defaultdict(list), 0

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
        if file.appended and (batches := self._read_addition(Reading(file, result), scratch)) is not None:
            yield from batches
            return
        with self._fetched(file, result) as path, cursor_on(scratch) as connection, ExitStack() as copies:
            wanted, cursor = wanted_from(self.monitor, file.role), self.monitor.feeds[file.role].cursor
            wanted = replace(wanted, names=[*wanted.names, cursor]) if cursor else wanted
            source = self._open(connection, path, wanted, Reading(file, result))
            is_log = bool(source and file.located and path == Path(file.located.address) and can_be_continued(path))
            if is_log and path.stat().st_size > file.size:
                # The next run goes on from the size that was listed, so the rows must end there.
                path = copies.enter_context(first_bytes(path, file.size))
                source = self._open(connection, path, wanted, Reading(file, result))
            if source is None:
                return
            selection = select_rows(connection, source, self.monitor, file.role, file.file_id, keep_outside=True)
            result.columns, result.header, result.notes = selection.columns, selection.header, selection.notes
            if file.role in ("labels", "demographics") and not cursor:
                is_in_table = bool(file.located and file.located.table)
                result.notes += check_row_order(
                    connection, path, source, wanted, self.monitor, file.role, is_in_table=is_in_table
                )
            if self._may_lack_a_group(file, source):
                result.fields = [column.name for column in source.columns][:MOST_FIELDS]
                result.other_fields = list(other_fields(connection, path, source, wanted, self.monitor))
            if cursor:
                selection = replace(selection, sql=_with_cursor_values(selection.sql, source, cursor))
            rows = connection.sql(self._marked(connection, selection, file))
            yield from map(RowTally([Reading(file, result)], self.erased).stored, rows.to_arrow_reader(_BATCH_ROWS))
            result.last_row = result.last_row if is_log else 0

    def _open(self, connection: Connection, path: Path, wanted: Wanted, reading: Reading) -> Source | None:
        """None if the file has nothing new."""
        file, result = reading
        with path.open("rb") as content:
            result.sha256 = hashlib.file_digest(content, "sha256").hexdigest()
        result.is_unchanged = result.sha256 == file.known_sha256
        if result.is_unchanged or (file.located is None and not path.stat().st_size):
            return None
        copy = self.copies and self.copies.open(connection, path, wanted, file.name, result.sha256)
        return copy or open_file(connection, path, wanted, file.name)

    def _piece_of(self, reading: Reading, wanted: Wanted) -> Piece | None:
        """None if the file has nothing new or must be read alone, which also reports what is wrong with it."""
        (file, result), feed = reading, self.monitor.feeds[reading.file.role]
        assert file.located
        try:
            with fetched(file.located, wanted, feed.options, feed.timeout_seconds) as path:
                content = path.read_bytes()
        except (FairmonError, OSError):
            return None
        if len(content) != file.size and not file.located.part:
            return None
        result.sha256 = hashlib.sha256(content).hexdigest()
        result.is_unchanged = result.sha256 == file.known_sha256
        return None if result.is_unchanged else piece_of(content, path.name, wanted.encoding)

    def _read_alike(self, alike: Sequence[tuple[Reading, Piece]], scratch: Connection) -> Iterator[pa.RecordBatch]:
        readings, pieces = zip(*alike, strict=True)
        if len(alike) < _FEWEST_TO_JOIN:
            for file, result in readings:
                yield from self.read(file, result, scratch)
            return
        try:
            batches, ends = self._select_joined(readings, pieces, scratch)
        except ReadApartError as apart:
            for part in apart.parts(len(alike)):
                yield from self._read_alike([alike[position] for position in part], scratch)
            return
        tally = RowTally(readings, self.erased)
        yield from (tally.stored(tally.renumbered(batch, ends, np.append(0, ends[:-1]))) for batch in batches)
        for _, result in readings:
            result.last_row = 0

    def _read_addition(self, reading: Reading, scratch: Connection) -> list[pa.RecordBatch] | None:
        """None if the whole file must be read."""
        file, result = reading
        assert file.located and file.appended
        encoding = wanted_from(self.monitor, file.role).encoding
        if not (addition := read_addition(Path(file.located.address), file.size, file.appended, encoding)):
            return None
        try:
            batches, ends = self._select_joined([reading], [addition.earlier, addition.new], scratch)
        except ReadApartError:
            return None
        result.sha256, result.is_addition, result.completes_line = file.appended.sha256, True, addition.completes_line
        tally, before = RowTally([reading], self.erased), ends[:1] - file.appended.last_row + addition.completes_line
        new = (batch.filter(pc.greater(batch["row_number"], int(ends[0]))) for batch in batches)
        return [tally.stored(tally.renumbered(batch, ends[1:], before)) for batch in new]

    def _select_joined(
        self, readings: Sequence[Reading], pieces: Sequence[Piece], scratch: Connection
    ) -> tuple[list[pa.RecordBatch], Ints]:
        """The rows of the pieces as those of one file, and the number of each piece's last row."""
        monitor, (file, first_result) = self.monitor, readings[0]
        wanted, is_one_log = replace(wanted_from(monitor, file.role), encoding=None), len(readings) < len(pieces)
        name = f"{file.name[: file.name.rfind('/') + 1]}{_JOINED}"
        try:
            with cursor_on(scratch) as connection, file_of(connection, pieces, wanted) as path:
                copy = self.copies and self.copies.open(connection, path, wanted, name, None)
                opened = copy or open_file(connection, path, wanted, name)
                source = JoinedSource.of(connection, opened, pieces, is_one_log=is_one_log)
                source = source.with_folders(connection, [_folders_in_use(each, wanted) for each, _ in readings])
                source.check_fields(connection, wanted)
                if self._may_lack_a_group(file, source) and not all(map(source.has, monitor.recorded)):
                    raise ReadApartError.singling_out(np.ones(len(pieces), bool))
                selection = select_rows(connection, source, monitor, file.role, file.file_id, keep_outside=True)
                if goes_by_row_order(monitor, file.role):
                    key = layout_of(monitor, file.role).columns["person" if "person" in selection.columns else "id"]
                    source.check_keys(connection, source.column(key, "id").key)
                rows = connection.sql(self._marked(connection, selection, file)).to_arrow_table(_BATCH_ROWS)
        except (FairmonError, duckdb.Error, pa.ArrowException, UnicodeError):
            raise ReadApartError from None
        source.check_rows(rows)
        fields = [column.name for column in source.columns][:MOST_FIELDS]
        for _, result in readings:
            result.columns, result.header = selection.columns, selection.header
        # What the files have in common is told once.
        first_result.fields = fields if self._may_lack_a_group(file, source) else []
        others = plural(len(readings) - 1, "other file")
        shown = f"the first and the latest lines of {file.name}" if is_one_log else f"{file.name} and {others}"
        first_result.notes = [note.replace(name, shown) for note in selection.notes]
        return rows.to_batches(), source.ends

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

    def _marked(self, connection: Connection, selection: Selection, file: FileToRead) -> str:
        """SQL for the rows. If some are only to be counted, each has a fate and a mark."""
        rows = self._under_stored_versions(selection.sql)
        if not (self.erased or selection.n_outside or selection.n_set_aside):
            return rows
        names = row_schema(self.monitor).names
        cells = [
            name if name in _KEPT_OF_OUTSIDE_ROWS else f"if({IS_OUTSIDE}, NULL, {name}) AS {name}" for name in names
        ]
        by_id, by_person = (self.erased.condition(kind, connection.register) for kind in ("id", "person"))
        mark = erased_mark(self.monitor, file.role, self.erased) if self.erased else "''"
        return query(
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


def goes_by_row_order(monitor: Monitor, role: Role) -> bool:
    """Whether only their order in a file may tell which of two rows with one key is the correction."""
    return role == "demographics" or (role == "labels" and not monitor.label_time)


def _folders_in_use(file: FileToRead, wanted: Wanted) -> list[Column]:
    """The wanted columns that a file has by its folders, such as site=a/."""
    return [column for column in folder_columns(file.name, wanted) if column.name in wanted]


def _with_cursor_values(rows: str, source: Source, cursor: str) -> str:
    values = f"SELECT {source.row_number} AS row_number, {source.column(cursor, 'cursor').text} AS place"
    values += f" FROM {source.relation}"
    return f"SELECT * EXCLUDE (place) REPLACE (place AS cursor_value) FROM ({rows}) JOIN ({values}) USING (row_number)"
