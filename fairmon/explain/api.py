"""Explanations of files and of tables in memory."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from fairmon.auditing.verdicts.ranking import worst_of_checks
from fairmon.auditing.verdicts.reasons import reason_for
from fairmon.auditing.verdicts.verdict import FAIL, NO_GROUP
from fairmon.config.checks import AMOUNT_CHECKS, PARITY_CHECKS, SCORE_CHECKS
from fairmon.config.class_specs import ClassSpec, class_specs, overall_spec
from fairmon.config.dates import parse_time
from fairmon.config.options import spec_from
from fairmon.config.probabilities import refuse_probabilities
from fairmon.config.python_values import as_names
from fairmon.config.read_spec import Value
from fairmon.config.spelling import value_key
from fairmon.errors import InputError, suggestion
from fairmon.explain import classes
from fairmon.explain.case import UNLOGGED, Case, GroupPair, Unanswerable
from fairmon.explain.causes import ANALYSES, analyses_named, kind_of, refuse_for_task
from fairmon.explain.explanation import Explanation, Problem
from fairmon.explain.finding import Finding
from fairmon.explain.inquiry import EVERYONE, Inquiry
from fairmon.explain.preparation import case_of, likely_features, open_model, refuse_outcomes
from fairmon.ingest.fates import RowCount
from fairmon.ingest.sample import MOST_ROWS, read_rows
from fairmon.metrics.arrays import Bools
from fairmon.metrics.groups import GroupKey, group_name
from fairmon.metrics.inputs import check_aligned
from fairmon.report.audit_summary import decision_rule
from fairmon.report.findings.problems import failures_at
from fairmon.report.findings.wording import Harm
from fairmon.text import listing

Group = Mapping[str, Value | None]
_TREATMENT_CHECKS = {name for name in PARITY_CHECKS if kind_of(name) == "treatment"}
_DECISION_CHECKS = PARITY_CHECKS.keys() - _TREATMENT_CHECKS


@dataclass(frozen=True)
class _Prepared:
    inquiry: Inquiry
    problems: list[Problem]
    notes: list[str]
    rows: Sequence[RowCount] = ()


@dataclass(frozen=True)
class _WorstGroup:
    """The group with the strongest evidence against it, on one kind of check."""

    pair: GroupPair
    problem: Problem | None  # if the check fails


def explain(data: Any, *, only: str | Sequence[str] | None = None, **options: Any) -> Explanation:
    """Audit the rows, and look for the cause of what fails. See docs/reference/python.md for each option.

    `data` and most options are those of `fairmon.audit`. The others are `features`, `candidates`, `model`, `focus`,
    `against`, `time`, `since`, `class_name`, `quantiles` and `seed`. `only` names the analyses to run.
    """
    names = [name for name in ANALYSES if name != "changes" or options.get("since") is not None]
    names = analyses_named(only) if only else names
    prepared = _prepare(data, names if only else [], **options)
    case = prepared.inquiry.case
    if not case.has_scores and not case.spec.decision and names != ["proxies"]:
        raise InputError("Name a score column, a decision column or a model. Only proxies need none of them.")
    rule = [decision_rule(case.spec)] if names != ["proxies"] and not case.spec.class_name else []
    found = prepared.inquiry.explain("the rows", prepared.problems, names, [*rule, *prepared.notes])
    return replace(found, rows=prepared.rows)


def qdd(data: Any, **options: Any) -> Finding:
    """How a group's scores differ from others' in each quantile, and which features make them differ."""
    return _run_analysis("qdd", data, options)


def qpd(data: Any, **options: Any) -> Finding:
    """How a group's outcomes differ from others' at the same score, and which of the `candidates` to add."""
    return _run_analysis("qpd", data, options)


def anti_classification(data: Any, *, model: Any, **options: Any) -> Finding:
    """The share of the model's decisions that change when only a protected attribute does, over all the rows."""
    return _run_analysis("anti_classification", data, options | {"model": model}, swapped_rows=2 * MOST_ROWS)


def proxies(data: Any, **options: Any) -> Finding:
    """Features ranked by how well they reveal the `focus`, or else each group, on held-out rows."""
    return _run_analysis("proxies", data, options, **({} if options.get("focus") else {"scores": None, "parity": None}))


def hidden_slices(data: Any, *, check: str = "calibration", **options: Any) -> Finding:
    """Miscalibrated slices of the features, found on half of the people and confirmed on the rest.

    For a regression model, `check` may also be `mean_gap` or `error_ratio`.
    """
    if check in AMOUNT_CHECKS and options.get("task") == "regression":
        return _run_analysis(f"{check}_slices", data, {"checks": [check]} | options)
    if check != "calibration":
        raise InputError("check: slices are for calibration and, with a regression model, mean_gap and error_ratio.")
    return _run_analysis("slices", data, options, **({} if options.get("focus") else {"scores": None}))


def what_changed(data: Any, *, time: str, since: str | date, **options: Any) -> Finding:
    """For the `focus`, or else everyone: a shift in who applies, or in outcomes at the same score."""
    settings = {} if options.get("focus") else {"changed": GroupPair(EVERYONE)}
    return _run_analysis("changes", data, options | {"time": time, "since": since}, **settings)


def thresholds(data: Any, *, at: Sequence[float] | None = None, **options: Any) -> Finding:
    """Each parity check and accuracy, at the thresholds `at` or across the scores."""
    if at is not None and not (len(at) and np.isfinite(at).all()):
        raise InputError("at: list one or more thresholds.")
    return _run_analysis("thresholds", data, options | {"features": options.get("features", ())}, thresholds=at)


def _run_analysis(name: str, data: Any, options: dict[str, Any], **settings: Any) -> Finding:
    prepared = _prepare(data, [name], **options)
    inquiry = replace(prepared.inquiry, **settings)
    try:
        found = inquiry.run(name)
    except Unanswerable as lack:
        raise InputError(" ".join([f"{name} cannot run, as {lack}.", *prepared.notes])) from None
    return replace(found, summary=[*found.summary, *prepared.notes, *inquiry.left_out])


def _prepare(
    data: Any,
    asked_for: Sequence[str],
    /,
    *,
    features: str | Sequence[str] | None = None,
    candidates: str | Sequence[str] | None = None,
    model: Any = None,
    focus: Group | None = None,
    against: Group | None = None,
    time: str | None = None,
    since: str | date | None = None,
    class_name: Value | None = None,
    quantiles: int = 10,
    seed: int = 0,
    **options: Any,
) -> _Prepared:
    if time is None and since is not None:
        raise InputError("since and time go together: name the column of times too.")
    if not 1 <= quantiles <= 100 or seed < 0:
        raise InputError("quantiles must lie from 1 to 100, and seed cannot be negative.")
    if isinstance(data, Mapping):
        check_aligned({str(name): column for name, column in data.items()})
    moment = None if since is None else pd.Timestamp(parse_time(since, "since"))
    is_binary = options.get("task") in (None, "binary") and not options.get("class_scores")
    if is_binary and options.get("score") is None and (model is not None or options.get("decision") is None):
        options["score"] = UNLOGGED
    spec, named, offered = spec_from(**options), list(as_names(features)), list(as_names(candidates))
    refuse_probabilities(spec.group_probabilities, "explain")
    if spec.segments:
        raise InputError("An explanation takes no segments. Choose one segment's rows with --where (where = ...).")
    if spec.controls:
        raise InputError("controls cannot go with explain. `fairmon audit --control` says what each accounts for.")
    refuse_for_task(asked_for, spec)
    classes.refuse_class(class_name, spec)
    opened = open_model(model, named, spec)
    inputs = opened.features if opened else named
    if opened:
        offered = list(dict.fromkeys([*offered, *named]))
    refuse_outcomes(spec, [*inputs, *offered])
    guessing = features is None and opened is None
    logged = spec.without_score() if spec.score == UNLOGGED else spec
    read = read_rows(data, logged, list(dict.fromkeys([*inputs, *offered])), all_others=guessing, time=time)
    case, notes = Case(read.sample, spec, [], []), list(read.notes)
    when = "" if moment is None else f"{moment:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
    if not (now := case.since(moment)).any():
        raise InputError(f"since: no row is from {when} or later. The last is from {case.rows.logged['time'].max()}.")
    chosen, overall = GroupPair(_key(case, "focus", focus)) if focus else None, None
    reference = _key(case, "against", against) if against else None
    if spec.is_multiclass:
        case = replace(case, spec=replace(spec, classes=read.classes))
        of_class, why, overall = _choose_class(case[now], class_name, chosen)
        case, notes = classes.of_class(case, of_class), [classes.class_note(of_class, why), *notes]
        if overall:
            chosen, reference = GroupPair(overall.pair.focus), reference or overall.pair.against
    if guessing:
        inputs = likely_features(case.rows, [name for name in case.rows.features if name not in offered])
        if inputs:
            notes.append(
                f"No features were named, so these columns stand for the model's inputs: {listing(inputs, most=30)}. "
                "One that is known only after the outcome would mislead: name the right ones with --feature."
            )
    case, about_model = case_of(case.rows, case.spec, inputs, offered, opened, seed)
    inquiry = Inquiry(case, since=moment, when=when, quantiles=quantiles)
    prepared = _choose_groups(inquiry, chosen, reference, [*notes, *about_model])
    problems = [*prepared.problems, *filter(None, [overall.problem if overall else None])]
    return replace(prepared, problems=problems, rows=read.rows)


def _choose_class(
    model: Case, name: Value | None, focus: GroupPair | None
) -> tuple[ClassSpec, str, _WorstGroup | None]:
    """The class, and why. Also the failure of accuracy over all classes, if no single class has a failure."""
    specs = class_specs(model.spec)
    if name is not None:
        return classes.class_named(name, specs), classes.NAMED, None
    worst, fails = classes.worst_class(model, specs, focus.focus if focus else None)
    if not fails and (checks := (overall := overall_spec(model.spec)).tolerances):
        found = _worst_group(classes.of_class(model, overall), checks, focus)
        if found and found.problem:
            return classes.most_missed_class(model, specs, found.pair), classes.MOST_MISSED, found
    return worst, classes.WORST, None


def _choose_groups(inquiry: Inquiry, focus: GroupPair | None, against: GroupKey | None, notes: list[str]) -> _Prepared:
    """Audit the rows, to find the groups to explain and the labels to trust."""
    case = inquiry.case
    failing = []
    checks: dict[str, Container[str]] = {"scores": SCORE_CHECKS, "parity": _DECISION_CHECKS}
    checks |= {name: [name] for name in AMOUNT_CHECKS if name in case.spec.tolerances}
    pairs, problems, changed = dict.fromkeys(checks, focus), [], focus
    if case.has_scores or case.spec.decision:
        for kind in pairs:
            if worst := _worst_group(inquiry.now, checks[kind], focus):
                pairs[kind] = worst.pair
                if worst.problem:
                    problems.append(worst.problem)
                    failing.append(kind)
                    changed = changed or worst.pair
        # The model does not decide who is treated, so that failure must neither hide one of its own nor be hidden.
        if case.spec.treated and (worst := _worst_group(inquiry.now, _TREATMENT_CHECKS, focus)) and worst.problem:
            problems.append(worst.problem)
            if not failing:
                pairs["parity"], failing, changed = worst.pair, ["parity"], changed or worst.pair
        if case.spec.label and (incomplete := _incomplete_labels(inquiry)).any():
            case = case.with_logged(label=np.where(incomplete, np.nan, case.label))
            notes.append(
                f"The labels of {incomplete.mean():.0%} of the rows were not used, since their groups have labels "
                "missing and late labels would mislead. If the missing ones are a fair sample, leave them out with "
                "--where."
            )
    # With nothing to choose between them, both comparisons are about one group.
    usable = {kind: found for kind, found in pairs.items() if found and found.focus[0]}
    leading = next((usable[kind] for kind in (*failing, *usable) if kind in usable), None)
    scores = pairs["scores"] if "scores" in failing else leading and GroupPair(leading.focus)
    parity = pairs["parity"] if "parity" in failing else leading
    amounts = {name: pair for name in failing if name in AMOUNT_CHECKS and (pair := pairs[name])}
    if against:
        if any(found and found.focus == against for found in (scores, parity, *amounts.values())):
            raise InputError(f"against: {group_name(*against)} is the group being explained. Name another with focus.")
        scores, parity = (found and replace(found, against=against) for found in (scores, parity))
        amounts = {name: replace(pair, against=against) for name, pair in amounts.items()}
    changed = changed or GroupPair(EVERYONE)
    prepared = replace(inquiry, case=case, scores=scores, parity=parity, changed=changed, amounts=amounts)
    return _Prepared(prepared, problems, notes)


def _worst_group(case: Case, checks: Container[str], only: GroupPair | None) -> _WorstGroup | None:
    judgement, groups = case.judgement, case.grouped.groups
    among = None if only is None else np.array([key == only.focus for key in groups.keys])
    ranked = worst_of_checks(judgement, [name for name in judgement.checks if name in checks], among)
    if not ranked:
        return None
    verdicts, k = ranked[0]
    check, group, reference = verdicts.check.name, verdicts.group[k], verdicts.reference[k]
    pair = GroupPair(groups.keys[group], None if reference in (NO_GROUP, group) else groups.keys[reference])
    if verdicts.status[k] != FAIL:
        return _WorstGroup(pair, None)
    harm = Harm(judgement, failures_at(verdicts, [k])[0]).title
    statement = f"{check} fails for {groups.names[group]}. {reason_for(judgement, verdicts, k)}"
    if not isinstance(case.spec, ClassSpec):
        return _WorstGroup(pair, Problem(check, statement, harm))
    name = case.spec.class_name
    about = f"Class {name}" if name else "All classes"
    return _WorstGroup(pair, Problem(check, f"{about}: {statement}", f"{about}: {harm}", is_traceable=bool(name)))


def _incomplete_labels(inquiry: Inquiry) -> Bools:
    """Each period's labels are judged on their own."""
    case = inquiry.case
    incomplete = np.zeros(len(case), bool)
    if np.isnan(case.label).any():
        later = case.since(inquiry.since)
        incomplete[later] = inquiry.now.has_immature_label
        if not later.all():
            incomplete[~later] = case[~later].has_immature_label
    return incomplete


def _key(case: Case, option: str, group: Group) -> GroupKey:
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
