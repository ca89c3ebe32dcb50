"""Measure a part that is too large for one executor.

Totals add up over any split of the rows. Sums over people add up once each person's rows are together. Curves join
once ties are pooled and the rows are split by score range.
"""

import pickle
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from math import prod
from operator import add
from typing import Self

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql

from fairmon.config.options import AuditSpec
from fairmon.engines.duckdb import Strata, groups_of
from fairmon.engines.spark_controls import with_tallied_controls
from fairmon.engines.spark_tasks import (
    Batches,
    chunks,
    fetched,
    group_columns,
    kept,
    pickled,
    results,
    rows_per_task,
    strata_of,
)
from fairmon.errors import InputError
from fairmon.ingest.vocabulary import Vocabulary, check_group_count
from fairmon.metrics.amounts.curves import joined_walks, residual_walks
from fairmon.metrics.amounts.measurement import measure_amounts
from fairmon.metrics.amounts.scale import LEVELS, AmountScale
from fairmon.metrics.amounts.totals import AmountTotals, amount_totals
from fairmon.metrics.arrays import Floats, Ints, as_numpy, distinct_rows, positions_among, sum_by
from fairmon.metrics.curves import Curves, group_stretches
from fairmon.metrics.groups import Groups
from fairmon.metrics.kernel import Measurement, measure_by
from fairmon.metrics.means import Mean
from fairmon.metrics.people import person_sums
from fairmon.metrics.raw_scores import Levels, outcome_rates, ranked
from fairmon.metrics.rows import NOBODY, STATES, UNLABELLED, Rows
from fairmon.metrics.stretches import joined
from fairmon.metrics.totals import Totals, cell_totals
from fairmon.metrics.treatment import with_treated
from fairmon.text import listing

# Spark has no unsigned numbers, so a person's bits travel as signed ones.
_TYPES: dict[str, type[np.generic]] = {
    "slot": np.int64,
    "score": np.float64,
    "weight": np.float64,
    "person": np.int64,
    "amount": np.float64,
}
_MOST_SPELLED_CELLS = 1_000_000


def census_of(frame: DataFrame, spec: AuditSpec) -> Strata:
    """Only the group values of typed rows, with their counts."""
    counted = frame.groupBy(frame.part.cast("long").alias("part"), *group_columns(spec)).count()
    census = Strata(spec, counted.withColumnRenamed("count", "length").limit(_MOST_SPELLED_CELLS).toArrow())
    if len(census.length) == _MOST_SPELLED_CELLS:
        check_group_count(f"Crossing {listing(spec.attributes)}", _MOST_SPELLED_CELLS)
    return census


def coded_types(spec: AuditSpec) -> dict[str, str]:
    """Spark's types of the columns of `batch_of`."""
    columns = {"slot": "long", "score": "double", "weight": spec.weight and "double", "person": spec.person and "long"}
    columns |= {
        "treated": spec.treated and "boolean",
        "amount": "double" if spec.is_regression and spec.label else None,
    }
    return {name: kind for name, kind in columns.items() if kind}


def measure_split(
    frame: DataFrame, spec: AuditSpec, vocabulary: Vocabulary, scale: AmountScale | None = None
) -> Measurement:
    """`frame` holds the typed rows of one part."""
    if spec.is_regression and spec.controls:
        raise InputError(
            "controls: on Spark, a regression model needs all the rows of an audit or a window in one task, and "
            f"spark.fairmon.rowsPerTask is {rows_per_task(frame):,}. Raise that, or leave the controls out."
        )
    census = census_of(frame, spec)
    cells, cell = distinct_rows(census.cell_keys(vocabulary))
    groups, limit = groups_of(spec, vocabulary, cells), rows_per_task(frame)

    def code(batches: Batches) -> Batches:
        for table in chunks(batches, limit):
            strata = strata_of(table, spec)
            yield batch_of(strata.rows(vocabulary, positions_among(cells, strata.cell_keys(vocabulary))))

    coded = frame.mapInArrow(code, ", ".join(f"{name} {kind}" for name, kind in coded_types(spec).items()))
    with ExitStack() as held:
        passes = OnSpark(held.enter_context(kept(coded)), groups, int(census.length.sum()), held)
        none_rejected = np.zeros(len(cells), np.int64)
        if spec.is_regression:
            measured = measure_amounts(passes, groups, none_rejected, scale or scale_of(passes.frame))
        else:
            measured = measure_by(passes, groups, none_rejected, probabilities=not spec.raw_score)
        if spec.treated:
            measured = with_treated(measured, groups.total(_treated_sums(passes.frame, len(cells))))
    rejected = sum_by(cell, census.length, len(cells)) - measured.totals.count.sum(axis=1)
    measured = replace(measured, rejected=groups.total(rejected))
    return with_tallied_controls(measured, frame, cells, spec, vocabulary) if spec.controls else measured


def scale_of(frame: DataFrame) -> AmountScale:
    quantiles = frame.approxQuantile("score", LEVELS.tolist(), LEVELS[0] / 10)
    return AmountScale.of_quantiles(np.array(quantiles)) if quantiles else AmountScale.of(np.empty(0))


def _treated_sums(frame: DataFrame, n_cells: int) -> Floats:
    """As `metrics.treatment.treated_sums`."""
    weight = frame.weight if "weight" in frame.columns else sql.lit(1.0)
    by_slot = frame.where(frame.treated).groupBy("slot").agg(sql.count("*"), sql.sum(weight), sql.sum(weight * weight))
    sums = np.zeros((n_cells, 3, 2))
    for slot, *found in by_slot.collect():
        sums[slot // STATES, :, slot % 2] = found
    return sums


def batch_of(rows: Rows) -> pa.RecordBatch:
    person = None if rows.person is None else rows.person.view(np.int64)
    # Adding 0 makes -0 the same score as 0.
    columns = {"slot": rows.per_row(rows.slot), "score": rows.score + 0.0, "weight": rows.weight, "person": person}
    treated = None if rows.treated is None else np.repeat(rows.treated, rows.length)
    further = {"treated": treated, "amount": rows.amount}
    return pa.record_batch({name: values for name, values in (columns | further).items() if values is not None})


def rows_of(table: pa.Table) -> Rows:
    found = {name: as_numpy(table[name], kind) for name, kind in _TYPES.items() if name in table.column_names}
    person = found["person"].view(np.uint64) if "person" in found else None
    return Rows.in_strata(found["slot"], found["score"], found.get("weight"), person, found.get("amount"))


def _range_of_score(cuts: list[float], first: int = 0) -> Column:
    """How many cuts lie below the score, by binary search."""
    if not cuts:
        return sql.lit(first)
    middle = len(cuts) // 2
    lower, upper = _range_of_score(cuts[:middle], first), _range_of_score(cuts[middle + 1 :], first + middle + 1)
    return sql.when(sql.col("score") <= cuts[middle], lower).otherwise(upper)


@dataclass(frozen=True)
class _Ranges:
    """Labelled rows with their ties pooled, so that even one common score fits a task."""

    frame: DataFrame  # slot, score, weight, n_rows, any summed residual, and range, with a partition for each range
    n_rows: Ints  # range
    weight: Floats  # range x cell


@dataclass(frozen=True)
class OnSpark:
    """Tasks must not refer to `self`, which holds frames that cannot travel."""

    frame: DataFrame
    groups: Groups
    n_rows: int
    held: ExitStack

    def totals(self, probabilities: bool) -> Totals:
        n_cells, limit = self.groups.of_cell.shape[1], rows_per_task(self.frame)

        def task(batches: Batches) -> Iterator[Totals]:
            return (cell_totals(rows_of(table), n_cells, probabilities) for table in chunks(batches, limit))

        nothing = cell_totals(Rows.in_strata(np.empty(0, np.int64), np.empty(0)), n_cells, probabilities)
        return reduce(add, results(self.frame.drop("person"), task), nothing)

    def amount_totals(self, scale: AmountScale) -> AmountTotals:
        n_cells, limit = self.groups.of_cell.shape[1], rows_per_task(self.frame)

        def task(batches: Batches) -> Iterator[AmountTotals]:
            return (amount_totals(rows_of(table), n_cells, scale) for table in chunks(batches, limit))

        nothing = amount_totals(Rows.in_strata(np.empty(0, np.int64), np.empty(0)), n_cells, scale)
        return reduce(add, results(self.frame.drop("person"), task), nothing)

    def residual_walks(self) -> Floats:
        groups = self.groups

        def walk(batches: Batches) -> Iterator[tuple[int, Floats]]:
            for table in chunks(batches):
                # In the order that `rows_of` gives them.
                table = table.sort_by("slot")
                residuals = as_numpy(table["residual"], np.float64)
                yield table["range"][0].as_py(), residual_walks(rows_of(table), residuals, groups)

        found = dict(results(self._ranges.frame, walk)) if "amount" in self.frame.columns else {}
        return joined_walks([np.zeros((3, len(groups))), *(found[index] for index in sorted(found))])

    def person_sums(self, means: dict[str, Mean], probabilities: bool) -> Floats | None:
        if "person" not in self.frame.columns:
            return None
        groups, limit = self.groups, rows_per_task(self.frame)

        def sums(frame: DataFrame, size: float) -> Iterator[Floats]:
            def task(batches: Batches) -> Iterator[Floats]:
                return (person_sums(rows_of(table), groups, means, probabilities) for table in chunks(batches, size))

            return results(frame, task)

        is_nobody = self.frame.person == int(NOBODY.view(np.int64))
        together = self.frame.where(~is_nobody).repartition(-(-self.n_rows // limit), "person")
        each = (found for rows in [(together, np.inf), (self.frame.where(is_nobody), limit)] for found in sums(*rows))
        first = next(each, None)
        return None if first is None else reduce(add, each, first)

    @cached_property
    def _ranges(self) -> _Ranges:
        weight = sql.sum("weight") if "weight" in self.frame.columns else sql.count("*").cast("double")
        labelled = self.frame.where(self.frame.slot % STATES < 2 * UNLABELLED)
        totals = [weight.alias("weight"), sql.count("*").alias("n_rows")]
        if "amount" in self.frame.columns:
            each = self.frame.weight if "weight" in self.frame.columns else sql.lit(1.0)
            totals.append(sql.sum((self.frame.amount - self.frame.score) * each).alias("residual"))
        pooled = labelled.groupBy("slot", "score").agg(*totals)
        pooled = self.held.enter_context(kept(pooled))
        wanted = -(-pooled.count() // rows_per_task(self.frame)) or 1
        shares = [k / wanted for k in range(1, wanted)]
        cuts = sorted(set(pooled.approxQuantile("score", shares, 0.1 / wanted))) if shares else []
        ranged = pooled.withColumn("range", _range_of_score(cuts))
        sums = ranged.groupBy("range", "slot").agg(sql.sum("weight").alias("weight"), sql.sum("n_rows").alias("n"))
        table, shape = sums.toArrow(), (len(cuts) + 1, self.groups.of_cell.shape[1])
        index, slot, weights, n_rows = (column.to_numpy() for column in table.columns)
        return _Ranges(
            frame=ranged.repartitionById(len(cuts) + 1, "range"),
            n_rows=sum_by(index, n_rows, shape[0]),
            weight=sum_by(np.ravel_multi_index((index, slot // STATES), shape), weights, prod(shape)).reshape(shape),
        )

    def curves(self, probabilities: bool) -> Curves:
        groups = self.groups
        weight = groups.total(self._ranges.weight.T).T
        before, total = np.cumsum(weight, axis=0) - weight, weight.sum(axis=0)

        def walk(batches: Batches) -> Batches:
            for table in chunks(batches):
                index, rows = table["range"][0].as_py(), rows_of(table)
                for group, stretch in group_stretches(
                    rows if probabilities else ranked(rows), groups, before[index], total
                ):
                    yield pa.record_batch({"group": [group], "range": [index], "stretch": pickled([stretch])})

        def join(table: pa.Table) -> pa.Table:
            pieces = [pickle.loads(piece) for piece in table.sort_by("range")["stretch"].to_pylist()]
            return pa.table({"result": pickled([(table["group"][0].as_py(), Curves.of(joined(pieces)))])})

        stretches = self._ranges.frame.mapInArrow(walk, "group long, range long, stretch binary")
        return Curves.placed(len(groups), fetched(stretches.groupBy("group").applyInArrow(join, "result binary")))

    def at_pooled_rates(self, family: int) -> Self:
        if family:
            raise InputError(
                "On Spark, segments cannot go with raw scores at this size. Audit each segment with `where`, or "
                "use probabilities."
            )
        counts = self._ranges.n_rows
        before, total = np.cumsum(counts) - counts, int(counts.sum())

        def pool(batches: Batches) -> Iterator[Levels]:
            for table in chunks(batches):
                levels = Levels.of(table["score"].to_numpy(), table["n_rows"].to_numpy())
                yield levels.pooled(before[table["range"][0].as_py()], total)

        levels = Levels.chained([Levels.of(np.empty(0)), *results(self._ranges.frame, pool)]).pooled(0, total)

        def add_up(batches: Batches) -> Iterator[Floats]:
            for rows in map(rows_of, chunks(batches)):
                yield levels.sums(levels.index(rows.score), rows.per_row(rows.label), rows.weight)

        rates = outcome_rates(sum(results(self._ranges.frame, add_up), np.zeros((len(levels.top) + 1, 2))))

        def rescore(batches: Batches) -> Batches:
            for batch in batches:
                yield batch.set_column(1, "score", pa.array(rates[levels.index(batch["score"].to_numpy())]))

        rescored = self.held.enter_context(kept(self.frame.mapInArrow(rescore, self.frame.schema)))
        return replace(self, frame=rescored)
