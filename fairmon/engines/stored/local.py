"""Rows in the store's own DuckDB file."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import numpy as np
import pyarrow as pa

from fairmon.config import Monitor
from fairmon.config.sources import ROLES, Role
from fairmon.database import connect, small_cache
from fairmon.engines.duckdb import gather
from fairmon.engines.stored.base import RowStorage, among
from fairmon.ingest.layout import row_schema
from fairmon.ingest.reading import FileToRead, ReadResult, SourceReader
from fairmon.ingest.times import on_clock
from fairmon.ingest.typed import group_column
from fairmon.ingest.vocabulary import Vocabulary
from fairmon.metrics.arrays import batches
from fairmon.metrics.kernel import Measurement
from fairmon.progress import Progress
from fairmon.sql import identifier
from fairmon.store.private import Store

_READERS = min(os.cpu_count() or 1, 8)
# Files up to this size together are read side by side. A larger one is streamed.
_BYTES_AT_ONCE, _ROWS_TO_INSERT = 16 << 20, 500_000
# Each batch searches all stored ids, so batches grow with the job, as far as memory allows.
_SMALLEST_BATCH, _LARGEST_BATCH, _BATCHES = 1_500_000, 8_000_000, 16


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
                self.register("_empty", schema.empty_table())
                self._connection.execute(f"CREATE TABLE {self.table(role)} AS FROM _empty")
            for name in sorted({*schema.names} - columns) if columns else ():
                self._connection.execute(f"ALTER TABLE {self.table(role)} ADD COLUMN {name} VARCHAR")

    def batch_rows(self, total: int) -> int:
        return min(max(_SMALLEST_BATCH, total // _BATCHES), _LARGEST_BATCH)

    def table(self, role: Role) -> str:
        return f"logs.{identifier(f'{self._name}/{role}')}"

    def add(self, reader: SourceReader, role: Role, files: Sequence[FileToRead]) -> list[ReadResult]:
        results = [ReadResult(file.file_id) for file in files]
        progress, waiting = Progress(f"{self._name}: reading {role}", len(files), "files"), []
        with progress, connect() as scratch, ThreadPoolExecutor(_READERS) as pool:
            readings = [reader.read(*pair, scratch) for pair in zip(files, results, strict=True)]
            sizes = np.array([max(file.size, _BYTES_AT_ONCE // (4 * _READERS)) for file in files])
            for chosen in batches(sizes, _BYTES_AT_ONCE):
                for batch in _read_together(readings[chosen], pool):
                    waiting.append(batch)
                    if sum(map(len, waiting)) >= _ROWS_TO_INSERT:
                        self.put(role, pa.Table.from_batches(waiting))
                        waiting.clear()
                progress.reach(chosen.stop)
        if waiting:
            self.put(role, pa.Table.from_batches(waiting))
        return results

    def put(self, role: Role, table: pa.Table) -> None:
        self.register("_arrived", table)
        with small_cache(self._connection):
            self._connection.execute(f"INSERT INTO {self.table(role)} BY NAME FROM _arrived")
        self._store.unregister("_arrived")

    def delete(self, role: Role, condition: str) -> Counter[int]:
        doomed = f"{self.table(role)} AS stored WHERE ({condition})"
        if counts := Counter(dict(self.tuples(f"SELECT file_id, count(*) FROM {doomed} GROUP BY file_id"))):
            self._connection.execute(f"DELETE FROM {doomed} AND {among(counts)}")
        return counts

    def register(self, name: str, table: pa.Table) -> None:
        self._store.register(name, table)

    def keep(self, name: str, sql: str) -> None:
        # A temporary table would hold its memory until the transaction ends, even once dropped.
        self.register(name, self.fetch(sql))

    def fetch(self, sql: str) -> pa.Table:
        return self._connection.sql(sql).to_arrow_table()

    def measure(self, rows: str, vocabulary: Vocabulary) -> Iterable[Measurement]:
        groups = ", ".join(f"g{k} AS {group_column(name)}" for k, name in enumerate(self.monitor.groups))
        return [
            gather(self._connection, f"(SELECT *, {groups} FROM ({rows}))", self.monitor, "part").measure(vocabulary)
        ]

    @property
    def local_time(self) -> str:
        return on_clock("time", "time_is_utc", self.monitor.timezone)

    def release(self) -> None:
        """DuckDB reuses the space by itself."""


def _read_together(readings: Sequence[Iterator[pa.RecordBatch]], pool: ThreadPoolExecutor) -> Iterable[pa.RecordBatch]:
    return readings[0] if len(readings) == 1 else chain.from_iterable(pool.map(lambda lazy: [*lazy], readings))
