"""`fairmon.audit()`."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from os import PathLike
from typing import Any

from fairmon.auditing.result import AuditResult
from fairmon.auditing.verdicts.judge import judge, score_tolerance
from fairmon.config.options import AuditSpec, Tolerance
from fairmon.database import Connection, connect, reading
from fairmon.engines.duckdb import Runs, gather, refuse_no_rows, refuse_unbounded_columns
from fairmon.errors import InputError, suggestion
from fairmon.ingest.formats.files import open_files
from fairmon.ingest.formats.frames import open_frame
from fairmon.ingest.source import Source, Wanted
from fairmon.ingest.typed import typed_rows, wanted_columns
from fairmon.ingest.vocabulary import Vocabulary
from fairmon.metrics.kernel import Measurement
from fairmon.report.status_line import StatusLine, showing_progress

_IMMATURE_ADVICE = (
    "Late labels would bias this check. If the missing ones are a fair sample, leave their rows out with "
    "--where; a monitor can wait for them with label_delay."
)


def audit(
    data: Any,
    *,
    groups: str | Sequence[str],
    score: str | None = None,
    label: str | None = None,
    checks: Mapping[str, Tolerance] | Sequence[str] | None = None,
    **options: Any,
) -> AuditResult:
    """Measure and check a model's scores or decisions, for everyone and for each group.

    `data` is a table in memory, a Spark DataFrame, or one or more paths, globs or folders. `checks` lists
    checks, or maps them to tolerances. The other options are those of `fairmon audit`: see docs/reference.md.
    """
    return run_audit(data, spec_from(groups=groups, score=score, label=label, checks=checks, **options))


def spec_from(**options: Any) -> AuditSpec:
    """Options as callers write them: None for the default, and one name in place of a list."""
    known = [field.name for field in fields(AuditSpec)]
    for option in options:
        if option not in known:
            raise InputError(f"There is no option {option!r}. {suggestion(option, known)}")
    given = {name: value for name, value in options.items() if value is not None}
    if "checks" in given and not isinstance(given["checks"], Mapping):
        given["checks"] = dict.fromkeys(_names(given["checks"]), "auto")
    if isinstance(given.get("reference"), str):
        raise InputError('reference maps a column to a value, as in {"race": "White"}.')
    for option in given.keys() & {"groups", "unknown", "known"}:
        given[option] = _names(given[option])
    given["crossings"] = tuple(map(_names, given.get("crossings", ())))
    return AuditSpec(**given)


def run_audit(data: Any, spec: AuditSpec) -> AuditResult:
    with showing_progress() as progress:
        if type(data).__module__.startswith("pyspark.sql"):
            from fairmon.engines.spark_audit import measure_untyped

            progress.stage("Measuring on Spark")
            return _judged(spec, "the data", *measure_untyped(data, spec))
        names, runs, notes = _read(data, spec, progress)
        progress.stage(f"Measuring {runs.length.sum():,} rows")
        vocabulary = runs.vocabulary()
        vocabulary.check_reference(spec)
        return _judged(spec, names, runs.measure(vocabulary, rescale_weights=True), vocabulary, notes, runs)


def _read(data: Any, spec: AuditSpec, progress: StatusLine) -> tuple[str, Runs, list[str]]:
    """What messages call the input, its rows, and the readers' notes."""
    with connect() as connection:
        sources = open_sources(connection, data, wanted_columns(spec))
        names = sources[0].name if len(sources) == 1 else f"{len(sources)} files"
        with reading(names):
            progress.stage("Checking values")
            rows = "(" + " UNION ALL ".join(typed_rows(connection, source, spec) for source in sources) + ")"
            refuse_unbounded_columns(connection, rows, spec)
            with progress.query("Grouping rows", connection):
                runs = gather(connection, rows, spec)
    refuse_no_rows(names, runs.table.num_rows, spec)
    return names, runs, [note for source in sources for note in source.notes]


def _judged(
    spec: AuditSpec,
    names: str,
    measured: Measurement,
    vocabulary: Vocabulary,
    notes: Sequence[str] = (),
    runs: Runs | None = None,
) -> AuditResult:
    if not measured.n_rows[0]:
        needed = " and ".join(map(repr, spec.required_columns))
        raise InputError(f"{names}: no row has a value in {needed}.")
    if not measured.means["selection_rate"].weight[0]:
        raise InputError(f"{names}: every weight in {spec.weight!r} is zero.")
    for attribute, spellings in zip(spec.groups, vocabulary.spellings, strict=True):
        if not spellings:
            raise InputError(f"{names}: the group column {attribute!r} is empty in every row.")
    everyone = (measured.means[name].value[:1] for name in ("base_rate", "mean_score"))
    judgement = judge(measured, spec, score_tolerance(spec, *everyone), immature_advice=_IMMATURE_ADVICE)
    return AuditResult(spec, judgement, n_rejected=int(measured.rejected[0]), notes=notes, measured=measured, runs=runs)


def _names(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(map(str, names))


def open_sources(connection: Connection, data: Any, wanted: Wanted) -> list[Source]:
    patterns = data if isinstance(data, list | tuple) else [data]
    if not patterns or not all(isinstance(pattern, str | PathLike) for pattern in patterns):
        return [open_frame(connection, data, wanted)]
    return open_files(connection, patterns, wanted)
