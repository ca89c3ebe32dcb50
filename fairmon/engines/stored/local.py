"""Rows in the store's own DuckDB file."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import numpy as np
import pyarrow as pa

from fairmon.config import Monitor
from fairmon.config.sources import ROLES, Role
from fairmon.database import connect, small_cache
from fairmon.engines.duckdb import Strata, gather
from fairmon.engines.stored.base import RowStorage, among
from fairmon.ingest.file_reads import FileToRead, Reading, ReadResult
from fairmon.ingest.layout import SQL_TYPES, row_schema
from fairmon.ingest.reading import SourceReader
from fairmon.ingest.times import on_clock
from fairmon.ingest.typed import group_column
from fairmon.ingest.vocabulary import Vocabulary
from fairmon.metrics.arrays import batches
from fairmon.metrics.kernel import Measurement
from fairmon.metrics.membership.rows import Result
from fairmon.progress import Progress
from fairmon.sql import identifier
from fairmon.store.private import Store

_READERS = min(os.cpu_count() or 1, 4)
# Each reader holds the rows of one task. A file that is larger than all their tasks together is streamed.
_BYTES_IN_A_TASK, _FILES_IN_A_TASK, _FEWEST_FILES_IN_A_TASK = 8 << 20, 2000, 8
# A file of labels or groups has few columns, so it holds this many times the rows for its size.
_DENSITY_OF_NARROW_FILES = 3
# Whole row groups keep the order in which rows came, so that later runs skip most of them by their statistics.
_ROW_GROUP = 122_880
_ROWS_TO_INSERT = 4 * _ROW_GROUP
_ROWS_TO_MEASURE, _HASHES_TO_SORT = 1_500_000, 20_000_000
# Compressing these would take as long as all the rest of an insert, and slow every search.
_COMPRESSION = dict.fromkeys(("id", "score"), "USING COMPRESSION uncompressed")


class DuckDBStorage(RowStorage):
    sha256, hash64 = "sha256({})", "hash"

    def __init__(self, store: Store, monitor: Monitor) -> None:
        super().__init__(monitor)
        self._store, self._connection, self._name = store, store.connection, store.monitor
        schema, stored = row_schema(monitor), defaultdict(set)
        listed = "SELECT table_name, column_name FROM duckdb_columns() WHERE schema_name = 'logs'"
        for table, column in store.tuples(listed):
            stored[table.lower()].add(column)
        for role in ROLES:
            if not (columns := stored[f"{self._name}/{role}".lower()]):
                declared = (f"{f.name} {SQL_TYPES[f.type]} {_COMPRESSION.get(f.name, '')}" for f in schema)
                self._connection.execute(f"CREATE TABLE {self.table(role)} ({', '.join(declared)})")
            for name in sorted({*schema.names} - columns) if columns else ():
                kind = SQL_TYPES[schema.field(name).type]
                self._connection.execute(f"ALTER TABLE {self.table(role)} ADD COLUMN {name} {kind}")

    def batch_rows(self, total: int) -> int:
        return _ROWS_TO_MEASURE

    def table(self, role: Role) -> str:
        return table_in(self._store, role)

    def add(self, reader: SourceReader, role: Role, files: Sequence[FileToRead]) -> list[ReadResult]:
        readings = [Reading(file, ReadResult(file.file_id)) for file in files]
        # A few files are still spread over all the readers, since each may have to be fetched.
        files_in_a_task = min(_FILES_IN_A_TASK, max(-(-len(files) // _READERS), _FEWEST_FILES_IN_A_TASK))
        density = _DENSITY_OF_NARROW_FILES if role in ("labels", "demographics") else 1
        sizes = np.array([max(file.size * density, _BYTES_IN_A_TASK // files_in_a_task) for file in files])
        tasks, waiting = batches(sizes, _BYTES_IN_A_TASK), row_schema(self.monitor).empty_table()
        progress = Progress(f"{self._name}: reading {role}", len(files), "files")
        with progress, connect() as scratch, ThreadPoolExecutor(_READERS) as pool:
            for chosen in batches(np.array([sizes[task].sum() for task in tasks]), _READERS * _BYTES_IN_A_TASK):
                for batch in _read_together([reader.read_all(readings[task], scratch) for task in tasks[chosen]], pool):
                    waiting = pa.concat_tables([waiting, pa.table(batch)])
                    if len(waiting) >= _ROWS_TO_INSERT:
                        n_whole = len(waiting) - len(waiting) % _ROW_GROUP
                        self.put(role, waiting[:n_whole])
                        waiting = waiting[n_whole:]
                progress.reach(tasks[chosen][-1].stop)
        self.put(role, waiting)
        return [result for _, result in readings]

    def put(self, role: Role, table: pa.Table) -> None:
        if not len(table):
            return
        # DuckDB is quicker to fill an empty column by itself, and need not write batches of its own size twice.
        filled = table.select([name for name in table.column_names if table[name].null_count < len(table)])
        self.register("_arrived", pa.Table.from_batches(filled.combine_chunks().to_batches(_ROW_GROUP)))
        with small_cache(self._connection):
            self._connection.execute(f"INSERT INTO {self.table(role)} BY NAME FROM _arrived")
        self._store.unregister("_arrived")

    def delete(self, role: Role, condition: str) -> Counter[int]:
        doomed = f"{self.table(role)} AS stored WHERE ({condition})"
        if counts := Counter(dict(self.tuples(f"SELECT file_id, count(*) FROM {doomed} GROUP BY file_id"))):
            self._connection.execute(f"DELETE FROM {doomed} AND {among(counts)}")
        return counts

    def move(self, role: Role, file_id: int, to_file_id: int) -> None:
        self._connection.execute(f"UPDATE {self.table(role)} SET file_id = {to_file_id} WHERE {among([file_id])}")

    def register(self, name: str, table: pa.Table) -> None:
        self._store.register(name, table)

    def keep(self, name: str, sql: str) -> None:
        # A temporary table would hold its memory until the transaction ends, even once dropped.
        self.register(name, self.fetch(sql))

    def fetch(self, sql: str) -> pa.Table:
        with small_cache(self._connection):
            return self._connection.sql(sql).to_arrow_table()

    def may_repeat(self, relation: str, columns: str) -> bool:
        """Sorting the hashes takes a third of the time of grouping them, and a fifth of the memory."""
        ((n_rows,),) = self.tuples(f"SELECT count(*) FROM {relation}")
        hashes, n_shares = f"SELECT hash({columns}) AS h FROM {relation}", n_rows // _HASHES_TO_SORT + 1
        room = np.empty(n_rows, np.uint64)  # Only the part that is written takes memory.
        for share in range(n_shares):
            found, sql = room[:0], f"FROM ({hashes}) WHERE h % {n_shares} = {share}"
            with small_cache(self._connection):
                for batch in self._connection.sql(sql).to_arrow_reader(_ROW_GROUP):
                    found = room[: len(found) + len(batch)]
                    found[len(found) - len(batch) :] = batch["h"].to_numpy()
            found.sort()
            if (found[1:] == found[:-1]).any():
                return True
        return False

    def measure(self, rows: str, spec: Monitor, vocabulary: Vocabulary) -> Iterable[Measurement]:
        return [self._strata(rows, spec).measure(vocabulary, scale=self.amount_scale)]

    def each_window(self, rows: str, vocabulary: Vocabulary, task: Callable[[Strata], Result]) -> Iterable[Result]:
        return [task(self._strata(rows, self.monitor))]

    def _strata(self, rows: str, spec: Monitor) -> Strata:
        groups = ", ".join(f"g{k} AS {group_column(name)}" for k, name in enumerate(spec.attributes))
        return gather(self._connection, f"(SELECT *, {groups} FROM ({rows}))", spec, "part")

    @property
    def local_time(self) -> str:
        return on_clock("time", "time_is_utc", self.monitor.timezone)

    def release(self) -> None:
        """DuckDB reuses the space by itself."""


def table_in(store: Store, role: Role) -> str:
    return f"logs.{identifier(f'{store.monitor}/{role}')}"


def _read_together(readings: Sequence[Iterator[pa.RecordBatch]], pool: ThreadPoolExecutor) -> Iterable[pa.RecordBatch]:
    return readings[0] if len(readings) == 1 else chain.from_iterable(pool.map(lambda lazy: [*lazy], readings))
