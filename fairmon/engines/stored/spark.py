"""Rows in a cluster's storage, as Parquet that is never changed. The store lists the folders that are in use."""

import json
import secrets
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from fairmon.config import Monitor
from fairmon.config.secrets import expand
from fairmon.config.sources import ROLES, Role
from fairmon.engines.duckdb import Strata
from fairmon.engines.spark import measure_frame, on_whole_parts, session
from fairmon.engines.spark_tasks import spark_faults, task_connection
from fairmon.engines.stored.base import RowStorage, among
from fairmon.ingest.file_reads import FileToRead, Reading, ReadResult
from fairmon.ingest.filesystems import is_url
from fairmon.ingest.layout import row_schema
from fairmon.ingest.reading import SourceReader
from fairmon.ingest.vocabulary import Vocabulary
from fairmon.metrics.kernel import Measurement
from fairmon.metrics.membership.rows import Result
from fairmon.sql import literal
from fairmon.store.private import Store

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_SETTINGS = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.timestampType": "TIMESTAMP_NTZ",
    "spark.sql.variable.substitute": "false",
    "spark.sql.parquet.compression.codec": "zstd",
}
# Results travel as rows of this file id, with their text in `fault`, so that a task that is run again repeats none.
_RESULTS = -1
_TASKS_PER_CORE = 2


class SparkStorage(RowStorage):
    sha256, hash64 = "sha2({}, 256)", "xxhash64"

    def __init__(self, store: Store, monitor: Monitor) -> None:
        super().__init__(monitor)
        self._store, self._schema = store, row_schema(monitor)
        if store.setting("warehouse folder") is None:
            # Several stores can share a warehouse.
            store.replace_setting("warehouse folder", secrets.token_hex(8))
        root = expand(monitor.warehouse or "") or str(store.folder / "rows")
        self._root = f"{root.rstrip('/')}/{store.setting('warehouse folder')}"
        # Spark starts only when a query needs it, so what queries may name waits here until then.
        self._waiting: dict[str, pa.Table | None] = {self.table(role): None for role in ROLES}
        self._kept: dict[str, DataFrame] = {}

    def batch_rows(self, total: int) -> int:
        return max(total, 1)

    def table(self, role: Role) -> str:
        return f"stored_{role}"

    def add(self, reader: SourceReader, role: Role, files: Sequence[FileToRead]) -> list[ReadResult]:
        with spark_faults():
            n_tasks = min(len(files), _TASKS_PER_CORE * self._spark.sparkContext.defaultParallelism)
            read = partial(_read, reader=reader, files=files)
            segment = self._write(self._spark.range(0, len(files), 1, n_tasks).mapInArrow(read, self._ddl))
            texts = self._open([f"{segment}/folder={_RESULTS}"]).select("fault").collect()
        results = sorted((ReadResult(**json.loads(text)) for (text,) in texts), key=lambda result: result.file_id)
        self._list(role, segment, [result.file_id for result in results if result.n_stored])
        return results

    def put(self, role: Role, table: pa.Table) -> None:
        with spark_faults():
            segment = self._write(self._spark.createDataFrame(table))
        self._list(role, segment, table["file_id"].unique().to_pylist())

    def delete(self, role: Role, condition: str) -> Counter[int]:
        table = self.table(role)
        self.keep("doomed", f"SELECT file_id, row_number FROM {table} AS stored WHERE {condition}")
        if not (files := Counter(dict(self.tuples("SELECT file_id, count(*) FROM doomed GROUP BY file_id")))):
            return files
        self.keep("spared", f"SELECT * FROM {table} ANTI JOIN doomed USING (file_id, row_number) WHERE {among(files)}")
        self._store.clear("row_folders", among(files))
        self._waiting[table] = None
        if spared := [file_id for (file_id,) in self.tuples("SELECT DISTINCT file_id FROM spared")]:
            with spark_faults():
                self._list(role, self._write(self._kept["spared"]), spared)
        return files

    def move(self, role: Role, file_id: int, to_file_id: int) -> None:
        cells = ", ".join(f"BIGINT({to_file_id}) AS {n}" if n == "file_id" else n for n in self._schema.names)
        if self._store.value(f"SELECT 1 FROM own(row_folders) WHERE {among([file_id])}"):
            with spark_faults():
                segment = self._write(self._query(f"SELECT {cells} FROM {self.table(role)} WHERE {among([file_id])}"))
            self._store.clear("row_folders", among([file_id]))
            self._list(role, segment, [to_file_id])

    def register(self, name: str, table: pa.Table) -> None:
        self._waiting[name] = table

    def keep(self, name: str, sql: str) -> None:
        with spark_faults():
            if name in self._kept:
                self._kept[name].unpersist()
            self._kept[name] = self._query(sql).persist()
            self._kept[name].createOrReplaceTempView(name)

    def fetch(self, sql: str) -> pa.Table:
        with spark_faults():
            return self._query(sql).toArrow()

    def measure(self, rows: str, spec: Monitor, vocabulary: Vocabulary) -> Iterable[Measurement]:
        return measure_frame(self._as_written(rows), spec, vocabulary, self.amount_scale)

    def each_window(self, rows: str, vocabulary: Vocabulary, task: Callable[[Strata], Result]) -> Iterable[Result]:
        return on_whole_parts(self._as_written(rows), self.monitor, vocabulary, task)

    def _as_written(self, rows: str) -> "DataFrame":
        with spark_faults():
            frame = self._query(rows)
            return frame.withColumns({name: frame[name].cast("string") for name in ("label", "decision")})

    @property
    def local_time(self) -> str:
        if self.monitor.timezone == "UTC":
            return "time"
        return f"if(time_is_utc, convert_timezone('UTC', {literal(self.monitor.timezone)}, time), time)"

    def release(self) -> None:
        while self._kept:
            self._kept.popitem()[1].unpersist()
        used = {folder for (folder,) in self._store.tuples("SELECT folder FROM own(row_folders)")}
        # A run that started no Spark wrote nothing, and is not worth starting it for.
        if is_url(self._root) and "_spark" not in vars(self):
            return
        for segment in self._names_in(self._root):
            folders = [f"{segment}/{name}" for name in self._names_in(f"{self._root}/{segment}")]
            unused = [folder for folder in folders if folder not in used]
            for name in [segment] if len(unused) == len(folders) else unused:
                self._remove(f"{self._root}/{name}")

    def _names_in(self, folder: str) -> list[str]:
        if not is_url(folder):
            return [path.name for path in Path(folder).glob("*")]
        with spark_faults():
            system, path = self._in_hadoop(folder)
            return [status.getPath().getName() for status in system.listStatus(path)] if system.exists(path) else []

    def _remove(self, address: str) -> None:
        if is_url(address):
            with spark_faults():
                system, path = self._in_hadoop(address)
                system.delete(path, True)
        elif Path(address).is_dir():
            shutil.rmtree(address)
        else:
            Path(address).unlink()

    def _in_hadoop(self, url: str) -> tuple[Any, Any]:
        """Spark's own client of the store, which alone has the endpoint and credentials that the user gave it."""
        context: Any = self._spark.sparkContext
        path = context._jvm.org.apache.hadoop.fs.Path(url)
        return path.getFileSystem(context._jsc.hadoopConfiguration()), path

    @cached_property
    def _spark(self) -> "SparkSession":
        """A session of its own, so that the settings and views of a caller's stay as they are."""
        shared = session(expand(self.monitor.master))
        own = shared.newSession()
        for name, value in _SETTINGS.items():
            own.conf.set(name, value)
        return own

    @cached_property
    def _ddl(self) -> str:
        kinds = {"int64": "bigint", "bool": "boolean", "timestamp[us]": "timestamp_ntz"}
        return ", ".join(f"{field.name} {kinds.get(str(field.type), field.type)}" for field in self._schema)

    def _query(self, sql: str) -> "DataFrame":
        for name in [name for name in self._waiting if name in sql]:
            if (table := self._waiting.pop(name)) is not None:
                frame = self._spark.createDataFrame(table).hint("broadcast")
            else:
                role = name.removeprefix("stored_")
                listed = self._store.tuples(f"SELECT folder FROM own(row_folders) WHERE source = {literal(role)}")
                frame = self._open([folder for (folder,) in listed])
            frame.createOrReplaceTempView(name)
        return self._spark.sql(sql)

    def _open(self, folders: Sequence[str]) -> "DataFrame":
        if not folders:
            return self._spark.createDataFrame(self._schema.empty_table(), self._ddl)
        # Hadoop reads these characters as a glob.
        root = self._root.translate({ord(char): f"\\{char}" for char in "[]{}*?"})
        reader = self._spark.read.schema(self._ddl).option("recursiveFileLookup", "true")
        return reader.parquet(*(f"{root}/{folder}" for folder in folders))

    def _write(self, frame: "DataFrame") -> str:
        segment = secrets.token_hex(8)
        if not is_url(self._root) and self.monitor.master.startswith("local"):
            Path(self._root).mkdir(mode=0o700, parents=True, exist_ok=True)
        frame.withColumn("folder", frame.file_id).write.partitionBy("folder").parquet(f"{self._root}/{segment}")
        return segment

    def _list(self, role: Role, segment: str, file_ids: Sequence[int]) -> None:
        if file_ids:
            folders = [{"source": role, "file_id": n, "folder": f"{segment}/folder={n}"} for n in file_ids]
            self._store.write("row_folders", folders)
        self._waiting[self.table(role)] = None


def _read(
    numbers: Iterable[pa.RecordBatch], reader: SourceReader, files: Sequence[FileToRead]
) -> Iterator[pa.RecordBatch]:
    chosen = (files[number] for batch in numbers for number in batch["id"].to_pylist())
    if readings := [Reading(file, ReadResult(file.file_id)) for file in chosen]:
        with task_connection() as scratch:
            yield from reader.read_all(readings, scratch)
        rows = [{"file_id": _RESULTS, "fault": json.dumps(asdict(result))} for _, result in readings]
        yield pa.RecordBatch.from_pylist(rows, row_schema(reader.monitor))
