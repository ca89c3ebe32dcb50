"""Explanations of a monitor's incidents."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairmon.config import Monitor, Project, load_project
from fairmon.config.checks import CONDITIONAL_CHECKS
from fairmon.config.class_monitors import ClassMonitor, class_monitors
from fairmon.config.clock import show_window
from fairmon.config.python_values import as_names
from fairmon.config.retrain import is_name_of
from fairmon.errors import InputError
from fairmon.explain import classes
from fairmon.explain.case import Case, GroupPair, fewest_people
from fairmon.explain.causes import CAUSES, analyses_named, kind_of, refuse_for_task
from fairmon.explain.explanation import Explanation, Problem
from fairmon.explain.inquiry import Inquiry
from fairmon.explain.onsets import later_step, old_gap
from fairmon.explain.preparation import case_of, open_model
from fairmon.incidents.causes import comes_before_labels
from fairmon.incidents.disclosure import may_show_figures
from fairmon.incidents.incident import Incident, stored_incidents, whole_id
from fairmon.incidents.same_fault import is_story
from fairmon.incidents.wording import describe, next_step, title
from fairmon.ingest.fates import describe_fates
from fairmon.ingest.sample import Sample
from fairmon.metrics.groups import GroupKey, group_name
from fairmon.metrics.segments import as_segment, split_key
from fairmon.monitor.incident_rows import concatenated, sample_versions, with_predecessor
from fairmon.monitor.samples import against_rest
from fairmon.registry import load_promoted, promoted_version
from fairmon.registry.layout import pointer_file
from fairmon.store.layout import has_store
from fairmon.store.private import Store, open_store
from fairmon.store.row_counts import read_row_counts
from fairmon.text import listing

if TYPE_CHECKING:
    from fairmon.explain.models import Model

_ROWS_PER_PERIOD = 250_000


def explain_incidents(
    config: Path | str = "fairmon.toml",
    ids: str | Sequence[str] = (),
    *,
    monitor: str | None = None,
    model: Any = None,
    only: str | Sequence[str] | None = None,
    class_name: str | None = None,
    quantiles: int = 10,
    seed: int = 0,
) -> list[Explanation]:
    """Explain the incidents with these ids or, with none, all that are open."""
    project, names = load_project(config), analyses_named(only) if only else None
    explanations = []
    for name, incident in list(_chosen(project, monitor, as_names(ids))):
        settings = project.monitor(name)
        refuse_for_task(names or [], settings)
        classes.refuse_class(class_name, settings)
        subject = f"incident {incident.incident_id}"
        with open_store(project.store, name) as store:
            problem, counts = _problem(store, settings, incident), read_row_counts(store)
            is_about_model = incident.kind != "silence" and not comes_before_labels(incident)
            is_about_model = is_about_model and kind_of(incident.check_name) != "treatment"
            rows = _rows(store, settings, incident) if is_about_model and not settings.estimated else None
        if rows is None:
            is_outdated = incident.kind == "early" and incident.resolved_window
            notes = [*([] if is_outdated else [next_step(incident, settings)]), *describe_fates(counts)]
            if is_about_model:
                notes.insert(0, "No cause was looked for: explain needs each row's own group, not group_probabilities.")
            explanations.append(Explanation(subject, [problem], {}, {}, notes, counts))
            continue
        rows, incident, within = _in_own_segment(rows, incident)
        focus = (list(incident.attributes), list(incident.group_values))
        pair, about_class = GroupPair(focus, _reference(rows, incident)), []
        if settings.is_multiclass:
            settings, why = _class_of(Case(rows, settings, [], []), settings, incident, pair, class_name)
            rows, about_class = against_rest(rows, settings.audited), [classes.class_note(settings, why)]
            problem = replace(problem, is_traceable=settings.class_name == incident.class_name)
        case, notes = _case(project, name, settings, incident, rows, model, seed)
        notes = [*about_class, *notes, *within]
        values = (column.dropna().unique() for _, column in case.rows.groups.items())
        notes += [*describe_fates(counts), *settings.unknown_values.describe(settings.groups, values)]
        if incident.check_name in CONDITIONAL_CHECKS or (incident.check_name == "mean_gap" and settings.controls):
            notes.append("These analyses are of the raw gap. The monitor's report says what each control accounts for.")
        since, history = _timing(case, settings, incident)
        inquiry = Inquiry(case, GroupPair(focus), pair, pair, since, show_window(since, settings), quantiles)
        analyses = names or [
            *CAUSES[kind_of(incident.check_name)],
            *(["thresholds"] if incident.kind == "parity" and settings.has_decision else []),
        ]
        found = inquiry.explain(subject, [problem], analyses, notes)
        explanations.append(replace(found, problems=[_with_history(found, history)], rows=counts))
    return explanations


def _class_of(
    model: Case, monitor: Monitor, incident: Incident, pair: GroupPair, name: str | None
) -> tuple[ClassMonitor, str]:
    """The class to explain, and why. An incident of the accuracy over all classes has none of its own."""
    monitors = [each for each in class_monitors(monitor) if isinstance(each, ClassMonitor) and each.class_name]
    if name is not None:
        return classes.class_named(name, monitors), classes.NAMED
    if own := next((each for each in monitors if each.class_name == incident.class_name), None):
        return own, classes.OF_INCIDENT
    since = model[np.asarray(model.rows.logged["window_start"] >= incident.onset_window)]
    return classes.most_missed_class(since, monitors, pair), classes.MOST_MISSED


def _in_own_segment(rows: Sample, incident: Incident) -> tuple[Sample, Incident, list[str]]:
    """An incident in a segment is explained as if that segment's rows were the whole log. Also a note that says so."""
    if not incident.segment:
        return rows, incident, []
    (attributes, values), (columns, segment_values) = split_key(incident.attributes, incident.group_values)
    inside = rows.in_group(list(map(as_segment, columns)), segment_values)
    note = f"Every figure here is of the rows in {incident.segment}."
    return rows[inside], replace(incident, attributes=attributes, group_values=values), [note]


def _with_history(found: Explanation, history: list[str]) -> Problem:
    """When the gap began frames every cause, and so comes first, unless an input has plainly broken."""
    (problem,), changes = found.problems, found.findings.get("changes")
    n_before = int(changes is not None and changes.figures["kinds"].get("input") in problem.causes[:1])
    return replace(problem, causes=[*problem.causes[:n_before], *history, *problem.causes[n_before:]])


def _chosen(project: Project, monitor: str | None, ids: Sequence[str]) -> Iterator[tuple[str, Incident]]:
    if not has_store(project.store):
        raise InputError(f"{project.store} holds no store yet. Make it with `fairmon run`.")
    known: dict[str, tuple[str, Incident]] = {}
    for name in project.monitors if monitor is None else [project.one_monitor(monitor)]:
        with open_store(project.store, name) as store:
            known |= {incident.incident_id: (name, incident) for incident in stored_incidents(store)}
    for wanted in ids:
        name, incident = known[whole_id(wanted, known, "With no id, the open incidents are explained.")]
        parts = [(name, incident), *(each for each in known.values() if each[1].part_of == incident.incident_id)]
        yield from _telling(parts) if is_story([part for _, part in parts]) else parts[:1]
    if not ids:
        yield from _telling([each for each in known.values() if each[1].resolved_window is None])


def _telling(chosen: list[tuple[str, Incident]]) -> list[tuple[str, Incident]]:
    """A broken input or an early warning has no analyses of its own, so what followed from it stands for it."""
    followed = {incident.fault_id for _, incident in chosen if not comes_before_labels(incident)}
    return [(name, i) for name, i in chosen if not (comes_before_labels(i) and i.fault_id in followed)]


def _problem(store: Store, monitor: Monitor, incident: Incident) -> Problem:
    monitor = replace(monitor, min_cell=fewest_people(monitor))
    figures = may_show_figures(incident, store, monitor)
    statement = f"Incident {incident.incident_id} of {store.monitor}: {describe(incident, monitor, figures=figures)}"
    return Problem(incident.check_name, statement, title(incident, monitor, figures=figures))


def _rows(store: Store, monitor: Monitor, incident: Incident) -> Sample:
    """Each period is sampled on its own, so that a long history does not crowd out the incident."""
    versions, onset = incident.model_versions, incident.onset_window
    before = sample_versions(store, monitor, with_predecessor(store, versions, onset), end=onset, most=_ROWS_PER_PERIOD)
    after = sample_versions(store, monitor, versions, start=onset, end=incident.resolved_window, most=_ROWS_PER_PERIOD)
    if not len(after):
        raise InputError(f"The store no longer holds the rows of incident {incident.incident_id}.")
    rows = concatenated([before, after])
    return rows[np.asarray((rows.logged["weight"] > 0) & rows.logged["decision"].notna())]


def _case(
    project: Project, name: str, monitor: Monitor, incident: Incident, rows: Sample, model: Any, seed: int
) -> tuple[Case, list[str]]:
    monitor = monitor.without_segments()
    # Windows decide which period a row is in.
    rows = replace(rows, logged=rows.logged.assign(time=rows.logged["window_start"]))
    empty = [feature for feature in monitor.feature_names if rows.features[feature].isna().all()]
    kept = [feature for feature in monitor.feature_names if feature not in empty]
    declared = list(monitor.retrain.features if monitor.retrain else monitor.keep)
    notes = []
    if empty:
        notes.append(
            f"The store has no values of {listing(empty)} for these rows yet, so nothing here can point to "
            f"{'it' if len(empty) == 1 else 'them'}. Check that the log has some, then use `fairmon run`."
        )
    elif not kept:
        notes.append("The store keeps no features. List the model's inputs under `keep`, and run the monitor again.")

    def case_with(opened: "Model | None") -> tuple[Case, list[str]]:
        inputs = opened.features if opened else [feature for feature in declared if feature in kept]
        # A model that takes a protected attribute finds it among the groups.
        taken = [feature for feature in inputs if feature in monitor.groups and feature not in rows.features]
        whole = replace(rows, features=rows.features.join(rows.groups[taken]))
        return case_of(whole, monitor, inputs, kept, opened, seed)

    is_binary = not (monitor.is_regression or monitor.class_name)
    promoted = _promoted(project, name, incident) if model is None and is_binary else None
    if promoted and set(promoted.features) <= set(kept):
        case, _ = case_with(promoted)
        # A model of the user's own may have the same number.
        if case.model and case.model.gave_scores:
            return case, [*notes, "These rows were scored by the promoted model, which was loaded from the registry."]
    case, further = case_with(open_model(model, declared, monitor))
    return case, notes + further


def _promoted(project: Project, name: str, incident: Incident) -> "Model | None":
    """The registry's promoted model, if the log names it."""
    if not pointer_file(project.store, name).is_file():
        return None
    number = promoted_version(project.store, name)
    if not (number and is_name_of(incident.model_versions[-1], number)):
        return None
    from fairmon.explain.models import Model

    served = load_promoted(project.store, name)
    return Model(served.estimator, served.features)


def _timing(case: Case, monitor: Monitor, incident: Incident) -> tuple[pd.Timestamp, list[str]]:
    """Where to cut the rows into before and after, and what to say if the onset was no change."""
    onset, focus = pd.Timestamp(incident.onset_window), (incident.attributes, incident.group_values)
    is_its_gap = incident.kind == "scores" and incident.class_name == monitor.class_name
    if not is_its_gap or np.isnan(case.label[case.rows.in_group(*focus)]).all():
        return onset, []
    sign = 1 if incident.direction == "above" else -1
    if step := later_step(case, focus, onset, sign):
        return step, [f"The gap grew sharply from {show_window(step, monitor)}, so before and after are cut there."]
    return onset, list(filter(None, [old_gap(case, focus, onset, show_window(onset, monitor), sign)]))


def _reference(rows: Sample, incident: Incident) -> GroupKey | None:
    if not incident.reference:
        return None
    peers = rows.groups[incident.attributes].drop_duplicates().itertuples(index=False)
    keys = ((incident.attributes, [None if pd.isna(value) else str(value) for value in peer]) for peer in peers)
    return next((key for key in keys if group_name(*key) == incident.reference), None)
