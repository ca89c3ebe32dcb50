"""From any input to verdicts."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import duckdb

from fairmon.auditing.classes import MulticlassAudit
from fairmon.auditing.estimated_groups import judge_estimated
from fairmon.auditing.result import Audit
from fairmon.auditing.verdicts.judge import judge
from fairmon.config.class_specs import ClassSpec, OverallSpec, class_specs, overall_spec
from fairmon.config.options import AuditSpec
from fairmon.engines import classes
from fairmon.engines.duckdb import Strata, gather
from fairmon.engines.membership import measure_strata
from fairmon.errors import InputError
from fairmon.ingest.class_order import refuse_wrong_order
from fairmon.ingest.confidence import refuse_confidence
from fairmon.ingest.fates import Fate, RowCount, one_off_counts
from fairmon.ingest.in_place import find_plain_file, open_in_place
from fairmon.ingest.inputs import TypedInput, open_input, refuse_no_rows
from fairmon.ingest.vocabulary import Vocabulary, describe_labels
from fairmon.metrics.kernel import Measurement
from fairmon.metrics.membership.measurement import EstimatedMeasurement
from fairmon.progress import Progress

_IMMATURE_ADVICE = (
    "Late labels would bias this check. If the missing ones are a fair sample, leave their rows out with "
    "--where; a monitor can wait for them with label_delay."
)


def run_audit(data: Any, spec: AuditSpec) -> Audit:
    with Progress("Reading") as progress:
        if type(data).__module__.startswith("pyspark.sql"):
            progress.stage("Measuring on Spark")
            return _on_spark(data, spec)
        opened, strata, vocabulary = _gathered(data, spec, progress)
        progress.stage(f"Measuring {strata.length.sum():,} rows")
        left_out = opened.left_out(int(strata.length.sum()))
        if spec.is_multiclass:
            return _judged_by_class(
                opened.name,
                strata,
                vocabulary,
                partial(classes.measure_class, strata, vocabulary, rescale_weights=True),
                partial(classes.measure_overall, strata, vocabulary, rescale_weights=True),
                left_out,
                opened.notes,
            )
        measured = (
            measure_strata(strata, vocabulary) if spec.estimated else strata.measure(vocabulary, rescale_weights=True)
        )
        return _judged(spec, opened.name, measured, vocabulary, left_out, opened.notes, strata)


def _on_spark(data: Any, spec: AuditSpec) -> Audit:
    from fairmon.engines import spark_classes
    from fairmon.engines.spark_audit import measure_untyped, typed_frame

    if not spec.is_multiclass:
        return _judged(spec, "the data", *measure_untyped(data, spec))
    with typed_frame(data, spec) as (typed, vocabulary, left_out):
        rows = spark_classes.with_decisions(typed, spec)
        return _judged_by_class(
            "the data",
            spark_classes.summed_strata(rows, spec),
            vocabulary,
            partial(spark_classes.measure_class, rows, vocabulary),
            partial(spark_classes.measure_overall, rows, vocabulary),
            left_out,
        )


class _Gathered(NamedTuple):
    opened: TypedInput  # closed by now
    strata: Strata
    vocabulary: Vocabulary


def _gathered(data: Any, spec: AuditSpec, progress: Progress) -> _Gathered:
    def gather_from(opening: AbstractContextManager[TypedInput]) -> _Gathered:
        with opening as opened, progress.query("Grouping rows", opened.connection):
            strata = gather(opened.connection, opened.relation, spec)
            refuse_no_rows(opened.name, strata.table.num_rows, spec)
            return _Gathered(opened, strata, strata.vocabulary(opened.name))

    # Unless every line proves to be a good row, the full reader says what the others are.
    with suppress(InputError, duckdb.Error):
        if plain := find_plain_file(data, spec):
            found = gather_from(open_in_place(plain, spec))
            if found.strata.length.sum() == plain.n_lines:
                return found
    return gather_from(open_input(data, spec))


def _judged(
    spec: AuditSpec,
    name: str,
    measured: Measurement,
    vocabulary: Vocabulary,
    left_out: Mapping[Fate, int],
    notes: Sequence[str] = (),
    strata: Strata | None = None,
) -> Audit:
    rows = _accounted(spec, name, measured, left_out)
    vocabulary.check_direction(spec, measured.totals.count.sum(axis=0))
    refuse_confidence(spec, measured.totals)
    if spec.decision and spec.positive is not None:
        # So that every page says how the decisions were read.
        spec = replace(spec, selected=1 if vocabulary.selected is None else vocabulary.selected)
    if isinstance(measured, EstimatedMeasurement):
        # From here on the estimated attribute is a group like any other, whether or not a column records it.
        spec = replace(spec, groups=spec.compared)
        judgement = judge_estimated(measured, spec, _IMMATURE_ADVICE)
    else:
        judgement = judge(measured, spec, immature_advice=_IMMATURE_ADVICE)
    return Audit(spec, judgement, rows, [*describe_labels(spec, vocabulary), *notes], measured, strata)


def _judged_by_class(
    name: str,
    strata: Strata,
    vocabulary: Vocabulary,
    measure_class: Callable[[ClassSpec], Measurement],
    measure_overall: Callable[[OverallSpec], Measurement],
    left_out: Mapping[Fate, int],
    notes: Sequence[str] = (),
) -> MulticlassAudit:
    model = replace(strata.spec, classes=vocabulary.classes)
    if model.label and model.class_score_roles:
        refuse_wrong_order(model, classes.scores_by_label(strata, vocabulary))
    overall = measure_overall(overall_spec(model))
    rows = _accounted(model, name, overall, left_out)

    def judged(spec: ClassSpec, measured: Measurement) -> Audit:
        return Audit(spec, judge(measured, spec, immature_advice=_IMMATURE_ADVICE), rows, notes, measured)

    return MulticlassAudit(
        **vars(replace(judged(overall_spec(model), overall), spec=model)),
        by_class=[judged(spec, measure_class(spec)) for spec in class_specs(model)],
        confusion_counts=classes.confusion_of(strata, vocabulary),
    )


def _accounted(spec: AuditSpec, name: str, measured: Measurement, left_out: Mapping[Fate, int]) -> list[RowCount]:
    """What became of each row, provided that some can be used."""
    if not measured.n_rows[0]:
        needed = " and ".join(map(repr, spec.required_columns))
        raise InputError(f"{name}: no row has a value in {needed}.")
    if not measured.means["selection_rate"].weight[0]:
        raise InputError(f"{name}: every weight in {spec.weight!r} is zero.")
    return one_off_counts("predictions", measured.n_rows[0], measured.rejected[0], left_out)
