"""What a monitor asks of an engine. All the SQL that it is given runs in both DuckDB and Spark."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from itertools import groupby
from typing import Any

import pyarrow as pa

from fairmon.config import Monitor
from fairmon.config.sources import Role
from fairmon.engines.duckdb import Strata
from fairmon.engines.stored.parts import Part
from fairmon.ingest.file_reads import FileToRead, ReadResult
from fairmon.ingest.layout import IS_OUTSIDE
from fairmon.ingest.reading import SourceReader
from fairmon.ingest.vocabulary import Vocabulary
from fairmon.metrics.amounts.scale import AmountScale
from fairmon.metrics.kernel import Measurement
from fairmon.metrics.membership.rows import Result

_SHORTEST_RANGE = 16


class RowStorage(ABC):
    """One table for each source, in the form of `row_schema`. Changes count once the store's transaction commits."""

    sha256: str  # SQL for the hexadecimal digest of {}
    hash64: str  # the function that gives a 64-bit hash of its arguments

    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self.amount_scale: AmountScale | None = None  # for regression: what `measure` takes its sums against

    @abstractmethod
    def batch_rows(self, total: int) -> int:
        """About how many of `total` rows to join and measure at once."""

    @abstractmethod
    def table(self, role: Role) -> str: ...

    @abstractmethod
    def add(self, reader: SourceReader, role: Role, files: Sequence[FileToRead]) -> list[ReadResult]: ...

    @abstractmethod
    def put(self, role: Role, table: pa.Table) -> None:
        """Store rows that have been read already."""

    @abstractmethod
    def delete(self, role: Role, condition: str) -> Counter[int]:
        """`condition` knows the table as `stored`. The result is how many rows each file lost."""

    @abstractmethod
    def move(self, role: Role, file_id: int, to_file_id: int) -> None:
        """Make one file's rows those of another."""

    @abstractmethod
    def register(self, name: str, table: pa.Table) -> None: ...

    @abstractmethod
    def keep(self, name: str, sql: str) -> None:
        """Work out a query once, for later ones to use under `name`."""

    @abstractmethod
    def fetch(self, sql: str) -> pa.Table: ...

    @abstractmethod
    def measure(self, rows: str, spec: Monitor, vocabulary: Vocabulary) -> Iterable[Measurement]:
        """`rows` has part, score, label, decision, weight, person, any treated, and g0, g1... Each part stays whole."""

    @abstractmethod
    def each_window(self, rows: str, vocabulary: Vocabulary, task: Callable[[Strata], Result]) -> Iterable[Result]:
        """The task's results on runs of whole parts, in no set order. `rows` is as for `measure`."""

    @property
    @abstractmethod
    def local_time(self) -> str:
        """SQL for a row's time on the monitor's clock."""

    @abstractmethod
    def release(self) -> None:
        """Free what deleted rows held. Call it only when no transaction is open."""

    @property
    def window_start(self) -> str:
        return f"CAST(date_trunc('{self.monitor.window}', {self.local_time}) AS TIMESTAMP)"

    @property
    def inside(self) -> str:
        """The predictions, without the keys that are kept of those outside `where`."""
        return f"(SELECT * FROM {self.table('predictions')} WHERE NOT {IS_OUTSIDE}) AS inside"

    def windows_of(self, relation: str) -> set[Part]:
        """Those that some predictions lie in."""
        start = f"CASE WHEN NOT {IS_OUTSIDE} THEN {self.window_start} END"
        return {Part(*row) for row in self.tuples(f"SELECT DISTINCT {start}, model_version FROM {relation}") if row[0]}

    def may_repeat(self, relation: str, columns: str) -> bool:
        """False if no two rows are equal in these columns. Numbers are grouped faster than text."""
        return bool(
            self.tuples(f"SELECT 1 FROM {relation} GROUP BY {self.hash64}({columns}) HAVING count(*) > 1 LIMIT 1")
        )

    def tuples(self, sql: str) -> list[tuple[Any, ...]]:
        return list(zip(*(column.to_pylist() for column in self.fetch(sql).columns), strict=True))


def loose_key(column: str) -> str:
    """SQL for an id without the leading zeros, letter case and dashes that systems write differently."""
    # A minus sign is no dash.
    return f"trim(LEADING '0' FROM substr(lower({column}), 1, 1) || replace(substr(lower({column}), 2), '-', ''))"


def is_listed(relation: str) -> str:
    """SQL for a row, called `stored`, whose `file_id` and `row_number` the relation has."""
    same = "listed.file_id = stored.file_id AND listed.row_number = stored.row_number"
    return f"EXISTS (SELECT 1 FROM {relation} AS listed WHERE {same})"


def timestamp(moment: datetime) -> str:
    return f"TIMESTAMP '{moment}'"


def among(file_ids: Iterable[int], column: str = "file_id") -> str:
    """Long runs are written as ranges, which keeps the SQL short and lets the engine skip other files' rows."""
    conditions, singles = [], []
    for _, pairs in groupby(enumerate(sorted(set(file_ids))), lambda pair: pair[1] - pair[0]):
        if len(run := [file_id for _, file_id in pairs]) >= _SHORTEST_RANGE:
            conditions.append(f"{column} BETWEEN {run[0]} AND {run[-1]}")
        else:
            singles += run
    if singles or not conditions:
        conditions.append(f"{column} IN ({', '.join(map(str, singles)) or '-1'})")
    return f"({' OR '.join(conditions)})"
