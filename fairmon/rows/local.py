"""Rows in the store's own DuckDB file."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa

from fairmon.config import Monitor
from fairmon.config.sources import ROLES, Role
from fairmon.engines.duckdb import gather
from fairmon.ingest.times import on_clock
from fairmon.ingest.typed import group_column
from fairmon.ingest.vocabulary import Vocabulary
from fairmon.metrics.arrays import batches
from fairmon.metrics.kernel import Measurement
from fairmon.progress import Progress
from fairmon.rows.base import Rows
from fairmon.rows.layout import row_schema
from fairmon.rows.reading import Delivery, Reader, Receipt
from fairmon.sql import identifier
from fairmon.store.private import Store

# Small files are read side by side and stored together, up to this many bytes or files. A larger one is streamed.
_BYTES_AT_ONCE, _FILES_AT_ONCE = 32 << 20, 200


class LocalRows(Rows):
    batch_rows = 3_000_000

    def __init__(self, store: Store, monitor: Monitor) -> None:
        super().__init__(monitor)
        self._connection, self._name = store.connection, store.monitor
        self._connection.register("_empty", row_schema(monitor).empty_table())
        for role in ROLES:
            self._connection.execute(f"CREATE TABLE IF NOT EXISTS {self.table(role)} AS FROM _empty")
            for name in sorted(
                {*row_schema(monitor).names} - {*self._connection.sql(f"FROM {self.table(role)}").columns}
            ):
                self._connection.execute(f"ALTER TABLE {self.table(role)} ADD COLUMN {name} VARCHAR")

    def table(self, role: Role) -> str:
        return f"logs.{identifier(f'{self._name}/{role}')}"

    def add(self, reader: Reader, role: Role, deliveries: Sequence[Delivery]) -> list[Receipt]:
        receipts = [Receipt(delivery.file_id) for delivery in deliveries]
        readings = list(map(reader.read, deliveries, receipts))
        sizes = np.array([max(delivery.size, _BYTES_AT_ONCE // _FILES_AT_ONCE) for delivery in deliveries], np.int64)
        progress = Progress(f"{self._name}: reading {role}", len(deliveries), "files")
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
            for chosen in batches(sizes, _BYTES_AT_ONCE):
                for arrived in _read_together(readings[chosen], pool):
                    self.put(role, pa.Table.from_batches(arrived))
                progress.reach(chosen.stop)
        return receipts

    def put(self, role: Role, table: pa.Table) -> None:
        self.register("_arrived", table)
        self._connection.execute(f"INSERT INTO {self.table(role)} BY NAME FROM _arrived")
        self._connection.unregister("_arrived")

    def delete(self, role: Role, condition: str) -> None:
        self._connection.execute(f"DELETE FROM {self.table(role)} AS stored WHERE {condition}")

    def register(self, name: str, table: pa.Table) -> None:
        self._connection.register(name, table)

    def keep(self, name: str, sql: str) -> None:
        self._connection.execute(f"DROP TABLE IF EXISTS temp.{name}; CREATE TEMP TABLE {name} AS {sql}")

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


def _read_together(
    readings: Sequence[Iterator[pa.RecordBatch]], pool: ThreadPoolExecutor
) -> Iterator[list[pa.RecordBatch]]:
    if len(readings) == 1:
        yield from ([batch] for batch in readings[0])
    elif arrived := [batch for reading in pool.map(lambda lazy: [*lazy], readings) for batch in reading]:
        yield arrived
