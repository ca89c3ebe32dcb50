"""Read a user's Spark DataFrame on the executors, each partition as if it were a file of its own."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from fairmon.config.options import AuditSpec
from fairmon.database import reading
from fairmon.engines.spark import measure_frame
from fairmon.engines.spark_membership import measure_probabilities
from fairmon.engines.spark_tasks import (
    Batches,
    chunks,
    group_columns,
    kept,
    rows_per_task,
    spark_faults,
    task_connection,
)
from fairmon.errors import InputError
from fairmon.ingest.amounts import LABEL_KIND
from fairmon.ingest.decisions import lowest_selected_by_part
from fairmon.ingest.fates import Fate
from fairmon.ingest.formats.frames import open_frame
from fairmon.ingest.inputs import refuse_no_rows, typed_union
from fairmon.ingest.typed import TWO_VALUED, covariate_columns, group_column, wanted_columns
from fairmon.ingest.vocabulary import MAX_CELLS, Vocabulary
from fairmon.metrics.kernel import Measurement
from fairmon.metrics.rows import weight_unit

_ROLE_TYPES = {"score": "double", "weight": "double", **dict.fromkeys((*TWO_VALUED, "person"), "string")}


def measure_untyped(frame: DataFrame, spec: AuditSpec) -> tuple[Measurement, Vocabulary, dict[Fate, int]]:
    """Also how many rows were left out, by their fate."""
    with typed_frame(frame, spec) as (rows, vocabulary, left_out):
        (measured,) = (
            [measure_probabilities(rows, spec, vocabulary)] if spec.estimated else measure_frame(rows, spec, vocabulary)
        )
    return measured, vocabulary, left_out


@contextmanager
def typed_frame(frame: DataFrame, spec: AuditSpec) -> Iterator[tuple[DataFrame, Vocabulary, dict[Fate, int]]]:
    """The rows as `measure_frame` takes them. The executors hold them until the block ends."""
    if not hasattr(frame, "mapInArrow") or frame.isStreaming:
        raise InputError("Expected a Spark DataFrame that is not a stream. Audit a stream in foreachBatch.")
    with spark_faults(), kept(_typed(frame, spec)) as typed:
        reports = typed.where(typed.fate.isNotNull()).groupBy("fate").agg(sql.min("fault"), sql.sum("n")).collect()
        if faults := [fault for _, fault, _ in reports if fault]:
            raise InputError(faults[0])
        rows = typed.where(typed.fate.isNull())
        vocabulary = _vocabulary(rows, spec)
        if spec.weight:
            smallest, largest = rows.where(rows.weight > 0).agg(sql.min("weight"), sql.max("weight")).collect()[0]
            if (unit := weight_unit(smallest or 1, largest or 1)) != 1:
                rows = rows.withColumn("weight", rows.weight / unit)
        if spec.top:
            found = rows.sparkSession.sql(lowest_selected_by_part("{rows}", spec), rows=rows).collect()
            is_selected = rows.score >= (found[0].lowest_selected if found else float("inf"))
            rows = rows.withColumn("decision", is_selected.cast("int"))
        yield rows, vocabulary, {Fate(fate): n for fate, _, n in reports}


def _typed(frame: DataFrame, spec: AuditSpec) -> DataFrame:
    """Typed rows. Among them are reports, which count the rows of a `fate` or have a `fault`: why reading stopped."""
    names, wanted, limit = frame.columns, wanted_columns(spec), rows_per_task(frame)
    sent = [str(k) for k, name in enumerate(names) if wanted.within(name)]
    types = {role: kind for role, kind in _ROLE_TYPES.items() if getattr(spec, role)}
    if spec.class_score_roles:
        types.pop("score", None)
        types |= dict.fromkeys(spec.class_score_roles, "double")
    if spec.is_regression and spec.label:
        types["label"] = "double"
    selected = [f"{role}::{kind} AS {role}" for role, kind in types.items()]
    selected += [f"{group_column(name)}::string AS g{k}" for k, name in enumerate(spec.attributes)]
    types |= dict.fromkeys(group_columns(spec), "string")
    for name, alias in covariate_columns(spec).items():
        types[alias] = "double" if spec.covariates[name] == "probability" else "string"
        selected.append(f"{alias}::{types[alias]} AS {alias}")
    types |= {"fault": "string", "fate": "string", "n": "long"}
    schema = pa.schema({name: pa.type_for_alias(kind.replace("long", "int64")) for name, kind in types.items()})

    def read(table: pa.Table, name: str) -> list[pa.RecordBatch]:
        # The columns that stayed behind keep their names, for messages that suggest one.
        columns = [table[str(k)] if str(k) in sent else pa.nulls(len(table)) for k in range(len(names))]
        with task_connection() as connection:
            with reading(name):
                source = replace(open_frame(connection, pa.table(columns, names=names), wanted), name=name)
            with typed_union(connection, name, [source], wanted, spec) as (rows, n_rows):
                reports = "NULL::string AS fault, NULL::string AS fate, NULL::long AS n"
                typed = connection.sql(f"SELECT {', '.join(selected)}, {reports} FROM {rows}")
                inside = typed.to_arrow_table().cast(schema)
        left_out = {Fate.OUTSIDE_WHERE: max(n_rows - len(inside), 0), **source.set_aside_counts}
        counts = [{"fate": fate.value, "n": n} for fate, n in left_out.items()]
        return [*inside.to_batches(), pa.RecordBatch.from_pylist(counts, schema)]

    def task(batches: Batches) -> Batches:
        context, rows_above = TaskContext.get(), 0
        try:
            for table in chunks(batches, limit):
                counted = f", counting from its row {rows_above + 1:,}" if rows_above else ""
                yield from read(table, f"partition {context.partitionId()} of the data{counted}")
                rows_above += len(table)
        except InputError as error:
            yield pa.RecordBatch.from_pylist([{"fault": str(error), "fate": Fate.REJECTED.value}], schema)

    narrow = frame.toDF(*map(str, range(len(names)))).select(*sent or [sql.lit(0)])
    typed = narrow.mapInArrow(task, ", ".join(f"{name} {kind}" for name, kind in types.items()))
    return typed.withColumn("part", sql.lit(0))


def _vocabulary(rows: DataFrame, spec: AuditSpec) -> Vocabulary:
    columns = [*(role for role in TWO_VALUED if getattr(spec, role)), *group_columns(spec)]
    if spec.is_regression and spec.label:
        rows = rows.withColumn("label", sql.expr(LABEL_KIND).cast("string"))
    words = rows.unpivot([], list(columns), "column", "text").groupBy("column", "text").count()
    counts: dict[str, Counter[str | None]] = {column: Counter() for column in (*TWO_VALUED, *columns)}
    # With any more than this, one column has too many values, and is refused.
    for column, text, count in words.take(len(columns) * (MAX_CELLS + 1)):
        counts[column][text] = count
    refuse_no_rows("the data", len(counts["g0"]), spec)
    groups = [counts[column] for column in group_columns(spec)]
    return Vocabulary.of_input("the data", spec, counts["label"], counts["decision"], [*groups], counts["treated"])
