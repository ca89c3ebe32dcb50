"""A file that a monitor is to read, and the tally of what it held."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairmon.config.sources import Role
from fairmon.errors import FairmonError, InputError, OperationalError
from fairmon.ingest.appended import Appended
from fairmon.ingest.erased import ErasedKeys
from fairmon.ingest.locations import Located, partition_values
from fairmon.ingest.narrowing import OUTSIDE
from fairmon.ingest.pieces import LARGEST_SMALL_FILE
from fairmon.metrics.arrays import Ints
from fairmon.text import fingerprint

_MARKING_COLUMNS = ["fate", "mark", "newly_erased_id"]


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
    appended: Appended | None = None  # only that is read, if it can be read apart

    @property
    def size(self) -> int:
        return self.located.size if self.located else 0

    @property
    def is_small(self) -> bool:
        """Whether reading it alone would take longer than its rows do."""
        return 0 < self.size <= LARGEST_SMALL_FILE and not self.appended


@dataclass
class ReadResult:
    """What reading a file found. If it has a fault, any rows that came before it are void."""

    file_id: int
    sha256: str = ""
    is_unchanged: bool = False
    n_rows: int = 0  # neither outside `where` nor erased
    n_outside: int = 0
    n_stored: int = 0  # with those outside `where` that are kept
    last_row: int = 0  # the number of the last row, or 0 if reading cannot go on from the file's end
    is_addition: bool = False  # only the appended lines were read
    completes_line: bool = False  # the first of those takes the place of the last row before it
    unstored: list[tuple[str, str, int]] = field(default_factory=list)  # a fate, a mark, and how many rows have both
    erased_ids: list[str] = field(default_factory=list)  # digests of erased people's new predictions
    first_row: str = ""  # a digest, which a log shares with its copies however far each has grown
    columns: list[str] = field(default_factory=list)
    header: list[str] | None = None  # see Selection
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


class Reading(NamedTuple):
    file: FileToRead
    result: ReadResult


class RowTally:
    """Counts rows in the results of their files, as the rows pass."""

    def __init__(self, readings: Sequence[Reading], erased: ErasedKeys) -> None:
        self._readings, self._erased = readings, erased
        self._file_ids = np.array([file.file_id for file, _ in readings])
        self._first_rows = np.full(len(readings), np.iinfo(np.int64).max)

    def renumbered(self, batch: pa.RecordBatch, ends: Ints, before: Ints) -> pa.RecordBatch:
        """From rows that were read as one file. `before` has what to take from the numbers of each file's rows."""
        places = batch["row_number"].to_numpy()
        file = np.searchsorted(ends, places)
        for name, values in (("file_id", self._file_ids[file]), ("row_number", places - before[file])):
            batch = batch.set_column(batch.schema.get_field_index(name), name, pa.array(values))
        return batch

    def stored(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """The rows to store. If the batch is from marked_rows.sql, those with a fate are only counted."""
        file, last = self._positions(batch), np.zeros(len(self._readings), np.int64)
        np.maximum.at(last, file, batch["row_number"].to_numpy())
        is_outside = pc.equal(batch["fault"], OUTSIDE).fill_null(False)
        n_outside = self._by_file(file[is_outside.to_numpy(zero_copy_only=False)])
        inside = batch
        if "fate" in batch.schema.names:
            self._count_unstored(batch.select(["file_id", *_MARKING_COLUMNS]).filter(batch["fate"].is_valid()))
            batch = batch.drop_columns(_MARKING_COLUMNS).filter(batch["fate"].is_null())
            inside = batch.filter(pc.not_equal(batch["fault"], OUTSIDE).fill_null(True))
        n_stored, n_inside = (self._by_file(self._positions(rows)) for rows in (batch, inside))
        for (_, result), *counts in zip(self._readings, last.tolist(), n_outside, n_stored, n_inside, strict=True):
            result.last_row = max(result.last_row, counts[0])
            result.n_outside += counts[1]
            result.n_stored += counts[2]
            result.n_rows += counts[3]
        self._note_first_rows(inside)
        return batch

    def _positions(self, batch: pa.RecordBatch) -> Ints:
        if len(self._readings) == 1:
            return np.zeros(len(batch), np.int64)
        order = np.argsort(self._file_ids)
        return np.asarray(order[np.searchsorted(self._file_ids, batch["file_id"].to_numpy(), sorter=order)])

    def _by_file(self, positions: Ints) -> list[int]:
        return list(np.bincount(positions, minlength=len(self._readings)).tolist())

    def _count_unstored(self, rows: pa.RecordBatch) -> None:
        positions = self._positions(rows)
        is_new = rows["newly_erased_id"].is_valid().to_numpy(zero_copy_only=False)
        for position, key in zip(positions[is_new], rows["newly_erased_id"].drop_null().to_pylist(), strict=True):
            self._readings[position].result.erased_ids.append(self._erased.digest(key))
        keys = pa.table({"file": positions, "fate": rows["fate"], "mark": rows["mark"]})
        for count in keys.group_by(keys.column_names, use_threads=False).aggregate([([], "count_all")]).to_pylist():
            self._readings[count["file"]].result.unstored.append((count["fate"], count["mark"], count["count_all"]))

    def _note_first_rows(self, inside: pa.RecordBatch) -> None:
        file, places = self._positions(inside), inside["row_number"].to_numpy()
        np.minimum.at(self._first_rows, file, places)
        found = np.flatnonzero(places == self._first_rows[file])
        rows = inside.select(["id", "time", "score", "decision", "model_version"]).take(found).to_pylist()
        for position, row in zip(file[found].tolist(), rows, strict=True):
            its_file, result = self._readings[position]
            result.first_row = fingerprint(json.dumps([row, partition_values(its_file.name)], default=str), length=16)
