"""Measure a monitor's windows on Spark executors. Only aggregates come back."""

import os
import pickle
import shutil
import sys
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from fairmon.database import Connection, connect
from fairmon.engines.duckdb import gather
from fairmon.errors import InputError, OperationalError
from fairmon.extras import require
from fairmon.ingest.typed import group_column
from fairmon.ingest.vocabulary import Vocabulary
from fairmon.metrics.kernel import Measurement
from fairmon.spec import AuditSpec

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def check_installed() -> None:
    require("spark", 'engine = "spark"')
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        raise InputError('engine = "spark" needs Java 17 or later. Install it, or set JAVA_HOME.')


def measure_on_spark(
    connection: Connection, rows: str, spec: AuditSpec, vocabulary: Vocabulary, master: str
) -> Iterator[Measurement]:
    """Measurements that together cover each `part` of the typed rows once."""
    from pyspark.errors import PySparkException

    roles = ["part", "score", "label", "decision", "weight", "person"]
    table = connection.sql(
        f"SELECT {', '.join([*roles, *map(group_column, spec.groups)])} FROM {rows}"
    ).to_arrow_table()
    # Spark reads dots and backticks in column names as syntax.
    plain_names = [*roles, *(f"g{k}" for k in range(len(spec.groups)))]
    measure = partial(_measure_partition, names=table.column_names, spec=spec, vocabulary=vocabulary)
    try:
        session = _session(master)
        frame = session.createDataFrame(table.rename_columns(plain_names))
        shuffled = frame.repartition(session.sparkContext.defaultParallelism, "part")
        results = shuffled.mapInArrow(measure, "measurement binary").collect()
    except PySparkException as error:
        raise OperationalError(f"Spark at {master} failed: {str(error).strip().splitlines()[-1]}") from error
    return (pickle.loads(result.measurement) for result in results)


def _session(master: str) -> "SparkSession":
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.master(master).appName("fairmon")
    settings = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false", "spark.log.level": "ERROR"}
    if master.startswith("local"):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    return builder.config(map=dict(settings)).getOrCreate()


def _measure_partition(
    batches: Iterator[pa.RecordBatch], names: list[str], spec: AuditSpec, vocabulary: Vocabulary
) -> Iterator[pa.RecordBatch]:
    if received := [batch for batch in batches if batch.num_rows]:
        with connect() as connection:
            connection.register("received", pa.Table.from_batches(received).rename_columns(names))
            measured = gather(connection, "received", spec, part="part").measure(vocabulary)
        yield pa.record_batch({"measurement": [pickle.dumps(measured)]})
