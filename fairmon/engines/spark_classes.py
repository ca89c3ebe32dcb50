"""A multiclass model's typed rows on Spark, seen as those of a binary model for one class at a time."""

from collections.abc import Mapping
from itertools import chain

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql

from fairmon.config.class_specs import ClassSpec, OverallSpec
from fairmon.config.options import AuditSpec
from fairmon.engines.duckdb import Strata
from fairmon.engines.spark import measure_frame
from fairmon.engines.spark_tasks import group_columns
from fairmon.errors import InputError
from fairmon.ingest.class_scores import has_all_scores, likeliest_class, score_of_class
from fairmon.ingest.vocabulary import Vocabulary
from fairmon.metrics.kernel import Measurement

_MOST_STRATA = 1_000_000


def with_decisions(rows: DataFrame, model: AuditSpec) -> DataFrame:
    """A row that lacks a score has no decision either, and so is rejected for every class."""
    decision = "decision" if model.decision else f"CAST({likeliest_class(model)} AS STRING)"
    return rows.withColumn("decision", sql.expr(f"CASE WHEN {has_all_scores(model)} THEN {decision} END"))


def measure_class(rows: DataFrame, vocabulary: Vocabulary, spec: ClassSpec) -> Measurement:
    """As in engines/classes.py, of rows `with_decisions`."""
    if spec.score:
        rows = rows.withColumn("score", sql.expr(score_of_class(spec.model, spec.audited)))
    (measured,) = measure_frame(rows, spec, vocabulary.of_class(spec.audited))
    return measured


def measure_overall(rows: DataFrame, vocabulary: Vocabulary, spec: OverallSpec) -> Measurement:
    """The columns are those of `metrics.confusion.as_two_classes`."""
    decision = _place("decision", vocabulary.decisions)
    label = _place("label", vocabulary.labels) if spec.label else sql.lit(None).cast("int")
    decided = sql.when(label.isNull(), decision).otherwise(label + (label != decision).cast("int"))
    coded = rows.withColumns({"label": (label % 2).cast("string"), "decision": (decided % 2).cast("string")})
    (measured,) = measure_frame(coded, spec, vocabulary.of_codes())
    return measured


def _place(column: str, places: Mapping[str, int]) -> Column:
    if not places:
        return sql.lit(None).cast("int")
    return sql.try_element_at(sql.create_map(*map(sql.lit, chain(*places.items()))), sql.col(column))


def summed_strata(rows: DataFrame, model: AuditSpec) -> Strata:
    """For `confusion_of` and `scores_by_label`: strata with the sums of their weights and scores, and no rows."""
    keys = [
        rows.part.cast("long").alias("part"),
        (rows.label if model.label else sql.lit(None).cast("string")).alias("label"),
        rows.decision,
        (rows.weight.isNotNull() if model.weight else sql.lit(True)).cast("tinyint").alias("usable"),
    ]
    roles = list(model.class_score_roles)
    sums = [sql.sum(name).alias(f"{name}_sum") for name in [*roles, *(["weight"] if model.weight else [])]]
    sums += [sql.sum(rows[role] * rows[role]).alias(f"{role}_squares") for role in roles]
    counted = rows.groupBy(*keys, *group_columns(model)).agg(sql.count("*").alias("length"), *sums)
    table = counted.limit(_MOST_STRATA).toArrow()
    if len(table) == _MOST_STRATA:
        raise InputError(
            f"On Spark, the limit is {_MOST_STRATA:,} combinations of groups, true class and predicted class."
        )
    return Strata(model, table)
