"""Explanations of files and of tables in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from fairmon.auditing.api import spec_from
from fairmon.config.options import Value
from fairmon.config.spelling import value_key
from fairmon.errors import InputError, suggestion
from fairmon.explain.case import UNLOGGED, Case, Contrast, Key, Unanswerable
from fairmon.explain.cases import case_of, likely_features, open_model, refuse_outcomes
from fairmon.explain.explanation import Explanation
from fairmon.explain.finding import Finding
from fairmon.explain.inquiry import ANALYSES, EVERYONE, Inquiry, analyses_named, kind_of
from fairmon.explain.measuring import Audited
from fairmon.explain.reading import read_rows
from fairmon.metrics.arrays import Bools
from fairmon.metrics.groups import group_name
from fairmon.monitor.samples import MOST_ROWS
from fairmon.report.audit_summary import decision_rule
from fairmon.text import listing

Names = str | Sequence[str]
Group = Mapping[str, Value | None]


@dataclass(frozen=True)
class _Opened:
    inquiry: Inquiry
    problems: list[tuple[str, str]]
    notes: list[str]


def explain(data: Any, *, only: Names | None = None, **options: Any) -> Explanation:
    """Audit the rows, and look for the cause of what fails. See docs/explain.md for each option.

    `data` and most options are those of `fairmon.audit`. The others are `features`, `candidates`, `model`, `focus`,
    `against`, `time`, `since`, `quantiles` and `seed`. `only` names the analyses to run.
    """
    names = [name for name in ANALYSES if name != "changes" or options.get("since") is not None]
    names = analyses_named(only) if only else names
    opened = _open(data, **options)
    case = opened.inquiry.case
    if not case.has_scores and not case.spec.decision and names != ["proxies"]:
        raise InputError("Name a score column, a decision column or a model. Only proxies need none of them.")
    rule = [decision_rule(case.spec)] if names != ["proxies"] else []
    return opened.inquiry.explain("the rows", opened.problems, names, [*rule, *opened.notes])


def qdd(data: Any, **options: Any) -> Finding:
    """How a group's scores differ from others' in each quantile, and which features make them differ."""
    return _one("qdd", data, options)


def qpd(data: Any, **options: Any) -> Finding:
    """How a group's outcomes differ from others' at the same score, and which of the `candidates` to add."""
    return _one("qpd", data, options)


def anti_classification(data: Any, *, model: Any, **options: Any) -> Finding:
    """The share of the model's decisions that change when only a protected attribute does, over all the rows."""
    return _one("anti_classification", data, options | {"model": model}, swapped_rows=2 * MOST_ROWS)


def proxies(data: Any, **options: Any) -> Finding:
    """Features ranked by how well they reveal the `focus`, or else each group, on held-out rows."""
    return _one("proxies", data, options, **({} if options.get("focus") else {"scores": None, "parity": None}))


def hidden_slices(data: Any, **options: Any) -> Finding:
    """Miscalibrated slices of the features, found on half of the people and confirmed on the rest."""
    return _one("slices", data, options, **({} if options.get("focus") else {"scores": None}))


def what_changed(data: Any, *, time: str, since: str | date, **options: Any) -> Finding:
    """For the `focus`, or else everyone: a shift in who applies, or in outcomes at the same score."""
    settings = {} if options.get("focus") else {"changed": Contrast(EVERYONE)}
    return _one("changes", data, options | {"time": time, "since": since}, **settings)


def thresholds(data: Any, *, at: Sequence[float] | None = None, **options: Any) -> Finding:
    """Each parity check and accuracy, at the thresholds `at` or across the scores."""
    if at is not None and not (len(at) and np.isfinite(at).all()):
        raise InputError("at: list one or more thresholds.")
    return _one("thresholds", data, options | {"features": options.get("features", ())}, thresholds=at)


def _one(name: str, data: Any, options: dict[str, Any], **settings: Any) -> Finding:
    opened = _open(data, **options)
    try:
        found = replace(opened.inquiry, **settings).run(name)
    except Unanswerable as lack:
        raise InputError(" ".join([f"{name} cannot run, as {lack}.", *opened.notes])) from None
    return replace(found, summary=[*found.summary, *opened.notes])


def _open(
    data: Any,
    *,
    features: Names | None = None,
    candidates: Names | None = None,
    model: Any = None,
    focus: Group | None = None,
    against: Group | None = None,
    time: str | None = None,
    since: str | date | None = None,
    quantiles: int = 10,
    seed: int = 0,
    **options: Any,
) -> _Opened:
    if (time is None) != (since is None):
        raise InputError("time and since go together: the column of times, and the first moment after the change.")
    if not 1 <= quantiles <= 100 or seed < 0:
        raise InputError("quantiles must lie from 1 to 100, and seed cannot be negative.")
    moment = None if since is None else _moment(since)
    if options.get("score") is None and (model is not None or options.get("decision") is None):
        options["score"] = UNLOGGED
    spec, named, offered = spec_from(**options), _listed(features), _listed(candidates)
    opened = open_model(model, named)
    inputs = opened.features if opened else named
    if opened:
        offered = list(dict.fromkeys([*offered, *named]))
    refuse_outcomes(spec, [*inputs, *offered])
    guessing = features is None and opened is None
    read = read_rows(data, spec, list(dict.fromkeys([*inputs, *offered])), all_others=guessing, time=time)
    notes = list(read.notes)
    if guessing:
        inputs = likely_features(read.rows, [name for name in read.rows.features if name not in offered])
        if inputs:
            notes.append(
                f"No features were named, so these columns stand for the model's inputs: {listing(inputs, most=30)}. "
                "One that is known only after the outcome would mislead: name the right ones with --feature."
            )
    case, about_model = case_of(read.rows, spec, inputs, offered, opened, seed)
    when = "" if moment is None else f"{moment:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
    inquiry = Inquiry(case, since=moment, when=when, quantiles=quantiles)
    if not len(inquiry.now):
        raise InputError(f"since: no row is from {when} or later. The last is from {case.rows.logged['time'].max()}.")
    chosen = Contrast(_key(case, "focus", focus)) if focus else None
    return _aimed(inquiry, chosen, _key(case, "against", against) if against else None, [*notes, *about_model])


def _aimed(inquiry: Inquiry, focus: Contrast | None, against: Key | None, notes: list[str]) -> _Opened:
    """Audit the rows, to find the groups to explain and the labels to trust."""
    case = inquiry.case
    failing = []
    contrasts, problems, changed = {"scores": focus, "parity": focus}, [], focus
    if case.has_scores or case.spec.decision:
        audited = Audited(inquiry.now, labels_complete=False)
        for kind in contrasts:
            if worst := audited.worst(scores=kind == "scores", only=focus):
                contrasts[kind] = worst.contrast
                if worst.fails:
                    problems.append((kind_of(worst.check), worst.statement))
                    failing.append(kind)
                    changed = changed or worst.contrast
        if case.spec.label and (doubted := _doubted_labels(case, audited, inquiry)).any():
            case = case.with_logged(label=np.where(doubted, np.nan, case.label))
            notes.append(
                f"The labels of {doubted.mean():.0%} of the rows were not used, since their groups have labels missing "
                "and late labels would mislead. If the missing ones are a fair sample, leave them out with --where."
            )
    # With nothing to choose between them, both comparisons are about one group.
    usable = {kind: found for kind, found in contrasts.items() if found and found.focus[0]}
    leading = next((usable[kind] for kind in (*failing, *usable) if kind in usable), None)
    scores = contrasts["scores"] if "scores" in failing else leading and Contrast(leading.focus)
    parity = contrasts["parity"] if "parity" in failing else leading
    if against:
        if any(found and found.focus == against for found in (scores, parity)):
            raise InputError(f"against: {group_name(*against)} is the group being explained. Name another with focus.")
        scores, parity = (found and replace(found, against=against) for found in (scores, parity))
    aimed = replace(inquiry, case=case, scores=scores, parity=parity, changed=changed or Contrast(EVERYONE))
    return _Opened(aimed, problems, notes)


def _doubted_labels(case: Case, audited: Audited, inquiry: Inquiry) -> Bools:
    """The rows of cells whose labels `audit` takes as incomplete."""
    doubted = np.zeros(len(case), bool)
    if np.isnan(case.label).any():
        later = np.asarray(case.rows.logged["time"] >= inquiry.since) if inquiry.since else ~doubted
        doubted[later] = audited.immature_rows
        if not later.all():
            doubted[~later] = Audited(case[~later], labels_complete=False).immature_rows
    return doubted


def _listed(names: Names | None) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(map(str, () if names is None else names)))


def _moment(since: str | date) -> pd.Timestamp:
    try:
        moment = pd.to_datetime(since, format="ISO8601", utc=True).tz_localize(None)
    except ValueError:
        moment = pd.NaT
    if pd.isna(moment):
        raise InputError(f"since: write {since!r} as in 2026-03-01 or 2026-03-01T14:00.")
    return moment


def _key(case: Case, option: str, group: Group) -> Key:
    if not isinstance(group, Mapping):
        raise InputError(f'{option} maps a column to a value, as in {{"race": "Black"}}.')
    values = {}
    for attribute, value in group.items():
        if attribute not in case.spec.groups:
            raise InputError(f"{option}: {attribute!r} is not a group. {suggestion(attribute, case.spec.groups)}")
        spellings = {value_key(found): str(found) for found in case.rows.groups[attribute].dropna().unique()}
        if value_key(value) and value_key(value) not in spellings:
            raise InputError(f"{option}: no row has {attribute}={value}. {suggestion(str(value), spellings.values())}")
        values[attribute] = spellings.get(value_key(value))
    attributes = [attribute for attribute in case.spec.groups if attribute in values]
    return attributes, [values[attribute] for attribute in attributes]
