"""Explanations of a monitor's incidents."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairmon.config import Monitor, Project, load_project
from fairmon.errors import InputError, suggestion
from fairmon.explain.case import Contrast, Key
from fairmon.explain.cases import case_of, open_model
from fairmon.explain.explanation import Explanation, Problem
from fairmon.explain.inquiry import CAUSES, Inquiry, analyses_named, kind_of
from fairmon.incidents.incident import Incident
from fairmon.incidents.update import stored_incidents
from fairmon.metrics.groups import group_name
from fairmon.monitoring.clock import show_window
from fairmon.monitoring.samples import Sample, sample_rows
from fairmon.store.private import open_store

_ROWS_PER_PERIOD = 250_000


def explain_incidents(
    config: Path | str = "fairmon.toml",
    ids: str | Sequence[str] = (),
    *,
    monitor: str | None = None,
    model: Any = None,
    only: str | Sequence[str] | None = None,
    quantiles: int = 10,
    seed: int = 0,
) -> list[Explanation]:
    """Explain the incidents with these ids or, with none, all that are open."""
    project, names = load_project(config), analyses_named(only) if only else None
    explanations = []
    for name, incident in list(_chosen(project, monitor, [ids] if isinstance(ids, str) else ids)):
        settings = project.monitor(name)
        subject = f"incident {incident.incident_id}"
        described = incident.describe(settings, figures=incident.n_people >= settings.min_cell)
        statement = f"Incident {incident.incident_id} of {name}: {described}"
        if incident.kind == "silence":
            explanations.append(Explanation(subject, [Problem(statement, [])], {}, {}, [incident.next_step(settings)]))
            continue
        inquiry, notes = _inquiry(_rows(project, name, incident), settings, incident, model, seed)
        kind = "shift" if incident.kind == "shift" else kind_of(incident.check_name)
        analyses = names or [*CAUSES[kind], *(["thresholds"] if incident.kind == "parity" else [])]
        problems = [(kind, statement)]
        explanations.append(replace(inquiry, quantiles=quantiles).explain(subject, problems, analyses, notes))
    return explanations


def _chosen(project: Project, monitor: str | None, ids: Sequence[str]) -> Iterator[tuple[str, Incident]]:
    if not (project.store / "store.duckdb").is_file():
        raise InputError(f"{project.store} holds no store yet. Make it with `fairmon run`.")
    known: dict[str, tuple[str, Incident]] = {}
    for name in project.monitors if monitor is None else [project.one_monitor(monitor)]:
        with open_store(project.store, name) as store:
            known |= {incident.incident_id: (name, incident) for incident in stored_incidents(store)}
    for wanted in dict.fromkeys(ids):
        if wanted not in known:
            advice = suggestion(wanted, known, "With no id, the open incidents are explained.")
            raise InputError(f"There is no incident {wanted!r}. {advice}")
        yield known[wanted]
    if not ids:
        yield from ((name, incident) for name, incident in known.values() if incident.resolved_window is None)


def _rows(project: Project, name: str, incident: Incident) -> Sample:
    """Each period is sampled on its own, so that a long history does not crowd out the incident."""
    monitor, version, onset = project.monitor(name), incident.model_version, incident.onset_window
    with open_store(project.store, name) as store:
        before = sample_rows(store, monitor, version, end=onset, most=_ROWS_PER_PERIOD)
        after = sample_rows(store, monitor, version, start=onset, end=incident.resolved_window, most=_ROWS_PER_PERIOD)
    if not len(after):
        raise InputError(f"The store no longer holds the rows of incident {incident.incident_id}.")
    periods = [rows for rows in (before, after) if len(rows)]
    parts = zip(*((rows.logged, rows.groups, rows.features) for rows in periods), strict=True)
    rows = Sample(*(pd.concat(frames, ignore_index=True) for frames in parts))
    return rows[np.asarray((rows.logged["weight"] > 0) & rows.logged["decision"].notna())]


def _inquiry(rows: Sample, monitor: Monitor, incident: Incident, model: Any, seed: int) -> tuple[Inquiry, list[str]]:
    inputs = list(monitor.retrain.features if monitor.retrain else monitor.keep)
    opened = open_model(model, inputs)
    if opened:
        # A model that takes a protected attribute finds it among the groups.
        taken = [name for name in opened.features if name in monitor.groups and name not in rows.features]
        rows = replace(rows, features=rows.features.join(rows.groups[taken]))
    # Windows decide which period a row is in.
    rows = replace(rows, logged=rows.logged.assign(time=rows.logged["window_start"]))
    case, notes = case_of(rows, monitor, opened.features if opened else inputs, monitor.feature_names, opened, seed)
    if not case.features:
        notes.append("The store keeps no features. List the model's inputs under `keep`, and run the monitor again.")
    focus = (list(incident.attributes), list(incident.group_values))
    contrast = Contrast(focus, _reference(rows, incident))
    since = pd.Timestamp(incident.onset_window)
    return Inquiry(case, Contrast(focus), contrast, contrast, since, show_window(since, monitor)), notes


def _reference(rows: Sample, incident: Incident) -> Key | None:
    if not incident.reference:
        return None
    peers = rows.groups[incident.attributes].drop_duplicates().itertuples(index=False)
    keys = ((incident.attributes, [None if pd.isna(value) else str(value) for value in peer]) for peer in peers)
    return next((key for key in keys if group_name(*key) == incident.reference), None)
