"""Search on training and validation rows, and then test one model of each kind, once."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fairmon.config.methods import PARITY_STUDY_OPTIONS
from fairmon.config.options import AUDIT_OPTIONS, AuditSpec
from fairmon.config.programme import refuse_programme
from fairmon.config.python_values import as_declared, as_names
from fairmon.config.read_spec import READ_OPTIONS, ReadSpec
from fairmon.config.spelling import value_key
from fairmon.config.tasks import refuse_task_in
from fairmon.errors import InputError, suggestion
from fairmon.ingest.sample import Sample
from fairmon.metrics.arrays import Ints
from fairmon.metrics.decisions import is_above
from fairmon.metrics.delong import auc_with_influence
from fairmon.registry.alternatives.contest import Contest
from fairmon.registry.alternatives.impact import ApprovalRows
from fairmon.registry.alternatives.search import DROP_ATTEMPTS, Search, SearchSettings, search
from fairmon.registry.alternatives.sizes import rows_of_a_large_group
from fairmon.study.limits import check_shares, check_whole
from fairmon.study.parity.record import Finalist
from fairmon.study.parity.result import AlternativesResult
from fairmon.study.rows import StudyRows, read_study_rows
from fairmon.study.run import READING_OPTIONS, Names
from fairmon.study.trial import split

AUDITING_OPTIONS = READING_OPTIONS | {key: AUDIT_OPTIONS[key] for key in (*PARITY_STUDY_OPTIONS, "outcome_name")}


def search_alternatives(
    data: Any,
    *,
    label: str,
    groups: Names,
    features: Names = None,
    exclude: Names = None,
    approval_rate: float | None = None,
    max_accuracy_loss: float = 0.01,
    max_auc_loss: float = 0.01,
    allow_proxies: bool = False,
    drop_attempts: int = DROP_ATTEMPTS,
    params: Mapping[str, Any] | None = None,
    seed: int = 0,
    max_rows: int = 300_000,
    min_group_rows: int | None = None,
    progress: Callable[[str], None] = lambda _: None,
    **auditing: Any,
) -> AlternativesResult:
    """Look in `data` for a group-blind model with higher impact ratios. See docs/guides/alternatives.md.

    `auditing` takes options of `fairmon.audit`, such as `favorable`, `weight`, `person` and `reference`. With `score`,
    that column is the baseline, and otherwise XGBoost on all features is. `params` are XGBoost's, for every model.
    """
    check_whole(1, max_rows=max_rows)
    check_whole(0, seed=seed, drop_attempts=drop_attempts)
    check_shares(max_accuracy_loss=max_accuracy_loss, max_auc_loss=max_auc_loss)
    refuse_task_in(auditing, "A study", takes_one_class=True)
    refuse_programme("A study", auditing)
    options = as_declared(AUDITING_OPTIONS, {"label": label, "groups": groups, **auditing})
    reading = ReadSpec(**{key: value for key, value in options.items() if key in READ_OPTIONS})
    _check_options(reading, approval_rate)
    # Each model's decisions are audited as a column of their own.
    options |= {"score": None, "raw_score": False, "threshold": None, "decision": "decision"}
    spec = AuditSpec(**options, checks={"four_fifths": "auto"})
    rows = read_study_rows(data, reading, as_names(features), as_names(exclude), max_rows, seed)
    _check_rows(rows, reading, spec)
    training, validation, test = split(rows, seed, 0)
    known = np.concatenate([training, validation])
    rate, rate_source = _approval_rate(rows, known, reading, spec.favorable_decision, approval_rate)
    settings = SearchSettings(
        spec=spec,
        approval_rate=rate,
        max_accuracy_loss=max_accuracy_loss,
        max_auc_loss=max_auc_loss,
        min_group_rows=rows_of_a_large_group(len(known)) if min_group_rows is None else min_group_rows,
        has_scores=reading.score is not None,
        drop_attempts=drop_attempts,
        params=dict(params or {}),
        seed=seed,
    )
    progress(f"Searching on {len(known):,} rows, with {len(test):,} kept for the test.")
    found = search(_sample(rows, known), np.arange(len(known)) >= len(training), settings, progress)
    contest, finalists = _test(found, _sample(rows, test), settings)
    return AlternativesResult(
        search=found,
        test=contest,
        finalists=finalists,
        settings=settings,
        allow_proxies=allow_proxies,
        score=reading.score,
        rate_source=rate_source,
        split={"training": len(training), "validation": len(validation), "test": len(test)},
        rows=rows.counts,
        reading_notes=rows.notes,
    )


def _test(found: Search, rows: Sample, settings: SearchSettings) -> tuple[Contest, list[Finalist]]:
    """A finalist that fails is not replaced by the next best, since that would be a search of the test rows."""
    test, aim = ApprovalRows(rows, settings.spec), found.contest.aim
    if aim.target not in test.can_be_judged or len(np.unique(test.labels)) < 2:
        raise InputError(
            f"The test rows must hold both labels, and {settings.spec.min_cell} people each of {aim.target} and of "
            "its reference. Add rows."
        )
    if settings.has_scores:
        baseline = rows.logged["score"].to_numpy(np.float64)
    else:
        baseline = found.full.model().predict_proba(rows.features)[:, 1]
    contest, finalists = Contest(test, baseline, aim), []
    for leans_on_proxies in (False, True):
        if chosen := found.finalist(leans_on_proxies=leans_on_proxies):
            model = chosen.candidate.model()
            finalists.append(Finalist(chosen, model, contest.judge(model.predict_proba(rows.features)[:, 1])))
    return contest, finalists


def _sample(rows: StudyRows, index: Ints) -> Sample:
    logged = pd.DataFrame({"label": rows.labels, "weight": rows.weights, "person": rows.people, "score": rows.scores})
    return Sample(*(frame.iloc[index].reset_index(drop=True) for frame in (logged, rows.groups, rows.features)))


def _check_options(reading: ReadSpec, approval_rate: float | None) -> None:
    if reading.label is None:
        raise InputError("A study needs a label.")
    if approval_rate is not None and not 0 < approval_rate < 1:
        raise InputError(f"approval_rate must lie between 0 and 1, as in 0.3, and not be {approval_rate}.")
    if reading.score is None and (reading.threshold is not None or reading.raw_score):
        raise InputError("threshold and raw_score describe the column that --score names. Without one, give neither.")
    if reading.threshold is not None and approval_rate is not None:
        raise InputError("Give a threshold or an approval_rate, not both.")


def _check_rows(rows: StudyRows, reading: ReadSpec, spec: AuditSpec) -> None:
    for attribute, value in spec.reference.items():
        values = list(map(str, rows.groups[attribute].dropna().unique()))
        if value_key(value) not in map(value_key, values):
            raise InputError(f"reference: no row has {value!r} in {attribute!r}. {suggestion(str(value), values)}")
    if reading.score and auc_with_influence(rows.scores, rows.labels == 1, rows.weights)[0] <= 0.5:
        raise InputError(
            f"score: {reading.score!r} does not rise with the positive label, as every model's scores must. "
            "Name the other label with --positive, and set --favorable to match."
        )


def _approval_rate(
    rows: StudyRows, known: Ints, reading: ReadSpec, favorable: int, given: float | None
) -> tuple[float, str]:
    """Also where it comes from, in words."""
    if given is not None:
        return given, "as given"
    if reading.cutoff is None:
        is_one, source = rows.labels == 1, f"the share of rows with a {'positive' if favorable else 'negative'} label"
    else:
        is_one, source = is_above(rows.scores, reading.cutoff), f"that of {reading.score} at {reading.cutoff:g}"
    rate = float(np.average((is_one == favorable)[known], weights=rows.weights[known]))
    if not 1e-9 < rate < 1 - 1e-9:
        raise InputError(f"The approval rate, which is {source}, is {rate:.0%}. Give another with --approval-rate.")
    return rate, source
