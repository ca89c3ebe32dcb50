"""Measure typed rows on Spark executors. Only aggregates come back."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from fairmon.config.extras import require
from fairmon.config.options import AuditSpec
from fairmon.engines.duckdb import Strata
from fairmon.engines.spark_tasks import (
    Batches,
    Result,
    chunks,
    group_columns,
    kept,
    results,
    rows_per_task,
    spark_faults,
    strata_of,
)
from fairmon.errors import InputError
from fairmon.ingest.typed import audit_roles, covariate_columns
from fairmon.ingest.vocabulary import Vocabulary
from fairmon.metrics.amounts.scale import AmountScale
from fairmon.metrics.arrays import Ints, batches
from fairmon.metrics.kernel import Measurement

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

# A cell's results take about as much memory as this many rows.
_ROWS_PER_CELL = 150
_FEWEST_TASKS = 4
_JOB_TAG = "fairmon"


def check_installed() -> None:
    require("spark", 'engine = "spark"')
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        raise InputError('engine = "spark" needs Java 17 or later. Install it, or set JAVA_HOME.')


def session(master: str) -> "SparkSession":
    """The running session, or a new one that serves no web page. A local one listens on loopback alone."""
    check_installed()
    from pyspark.sql import SparkSession

    settings = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false", "spark.log.level": "ERROR"}
    if master.startswith("local"):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        settings |= {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}
        # The default of 200 suits a cluster. Here each task costs more than its share of the work.
        settings["spark.sql.shuffle.partitions"] = str(2 * (os.cpu_count() or 1))
    with spark_faults():
        found = SparkSession.builder.master(master).appName("fairmon").config(map=dict(settings)).getOrCreate()
        found.sparkContext.addJobTag(_JOB_TAG)
    return found


def cancel_jobs() -> None:
    """From any thread: end the jobs that fairmon started, such as one that waits for an executor."""
    if "pyspark" in sys.modules and (context := sys.modules["pyspark"].SparkContext._active_spark_context):
        context.cancelJobsWithTag(_JOB_TAG)


def measure_frame(
    frame: "DataFrame", spec: AuditSpec, vocabulary: Vocabulary, scale: AmountScale | None = None
) -> Iterator[Measurement]:
    """Measurements that together cover each `part` once, whole, in no set order.

    The columns are `part` (from 0), g0 to gk, and those of score, label, decision, treated, weight and person that
    `spec` uses. Under `top` that includes the decision. Labels, decisions and group values are text as written.
    Sums of amounts add up over parts only if they are given one `scale`.
    """
    from fairmon.engines.spark_split import measure_split

    roles = [*audit_roles(spec), *(["decision"] if spec.top else [])]
    with spark_faults(), kept(frame) as held:
        rows, limit = (
            held.select("part", *roles, *group_columns(spec), *covariate_columns(spec).values()),
            rows_per_task(frame),
        )
        part, size = _sizes(rows)
        if (fits := size <= limit).any():
            yield from _on_parts(
                rows, part[fits], size[fits], spec, vocabulary, lambda found: found.measure(vocabulary, scale=scale)
            )
        for number in part[~fits].tolist():
            yield measure_split(rows.where(rows.part == number), spec, vocabulary, scale)


def on_whole_parts(
    frame: "DataFrame", spec: AuditSpec, vocabulary: Vocabulary, work: Callable[[Strata], Result]
) -> Iterator[Result]:
    """As `measure_frame`, for work that needs all of a part's rows in one task, however many they are."""
    with spark_faults(), kept(frame) as held:
        yield from _on_parts(held, *_sizes(held), spec, vocabulary, work)


def _sizes(rows: "DataFrame") -> tuple[Ints, Ints]:
    """The parts, and their rows."""
    part, size = np.array(sorted(rows.groupBy("part").count().collect()), np.int64).reshape(-1, 2).T
    return part, size


def _on_parts(
    rows: "DataFrame", part: Ints, size: Ints, spec: AuditSpec, vocabulary: Vocabulary, work: Callable[[Strata], Result]
) -> Iterator[Result]:
    """Each task works on a run of whole parts."""
    import pyarrow as pa
    from pyspark.sql.functions import broadcast

    most_cells = min(prod(len(spellings) + 1 for spellings in vocabulary.spellings), int(size.max()))
    cost = np.maximum(size, np.minimum(size, most_cells) * _ROWS_PER_CELL)
    tasks = batches(cost, min(rows_per_task(rows), -(-int(cost.sum()) // _FEWEST_TASKS)))
    task = np.repeat(np.arange(len(tasks), dtype=np.int32), [each.stop - each.start for each in tasks])
    plan = rows.sparkSession.createDataFrame(pa.table({"part": part, "task": task}))

    def measure(received: Batches) -> Iterator[Result]:
        return (work(strata_of(table, spec)) for table in chunks(received))

    return results(rows.join(broadcast(plan), "part").repartitionById(len(tasks), "task"), measure)
