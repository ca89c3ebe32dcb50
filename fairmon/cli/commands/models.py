"""`fairmon models`."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from fairmon.cli.formats import format_flag, print_as, say
from fairmon.cli.grammar import OneOf, by_flag, command, config_flag, monitor_flag
from fairmon.cli.monitors import chosen_monitors
from fairmon.cli.output import print_error
from fairmon.config import Project, load_project
from fairmon.config.methods import ALTERNATIVES
from fairmon.config.retrain import retrained_model
from fairmon.errors import InputError
from fairmon.metrics.groups import group_name
from fairmon.metrics.segments import with_segment_apart
from fairmon.report.cards import card_data, card_page, in_class
from fairmon.report.model_summary import from_to
from fairmon.report.page import Items, Page, Section, Table
from fairmon.report.retraining_notes import retraining_notes
from fairmon.store.model_rows import ModelEvent, PublishedModel
from fairmon.store.published import open_published
from fairmon.store.tables import MonitorTables

_LISTED = (
    *("version", "status", "gate", "intervention", "group_data", "created_at", "incident_id"),
    *("attributes", "group_values", "incident_ecce_before", "incident_ecce_after", "accuracy_before", "accuracy_after"),
    *("reason", "artifact", "recommended"),
)
_RATIOS = ("impact_ratio_before", "impact_ratio_after")
_OF_TASK = ("task", "class_name", "rmse_before", "rmse_after")


@command
@click.argument("action", type=OneOf(["list", "show", "promote", "rollback"]), default="list")
@click.argument("model", metavar="[NUMBER]", required=False)
@config_flag
@monitor_flag
@by_flag
@format_flag("json", "csv")
@click.option("--reason", metavar="TEXT", help="Why you promote or roll back, for the record.")
@click.option("--force", is_flag=True, help="Promote a model that did not pass. It needs --reason.")
def models(action: str, model: str | None, config: Path, monitor_name: str | None, form: str, **record: Any) -> int:
    project = load_project(config)
    if model and action in ("list", "rollback"):
        raise InputError(f"`fairmon models {action}` takes no model.")
    if action == "list":
        monitors, status = chosen_monitors(project, [monitor_name] if monitor_name else None)
        _list(project, list(monitors), form)
        return status
    if action == "show":
        _show(project, project.one_monitor(monitor_name), _number(model), form)
        return 0
    return _switch(project, project.one_monitor(monitor_name), action, _number(model), **record)


def _number(text: str | None) -> int | None:
    if text is not None and not re.fullmatch(r"[vV]?[0-9]{1,9}", text):
        raise InputError(
            f"Name a retrained model by its number, such as 2, and not {text!r}. The log's own model versions are not "
            "in the registry. See `fairmon models`."
        )
    return None if text is None else int(text.lstrip("vV"))


def _models_of(tables: MonitorTables) -> list[PublishedModel]:
    return tables.read(PublishedModel, "models", "ORDER BY version")


def _as_on_card(model: PublishedModel) -> PublishedModel:
    """The table `models` is exact. A list leaves out the figures that the model's card withholds."""
    card = json.loads(model.card)
    shown = {"incident_ecce": _target(card)["ecce_before"], "accuracy": card.get("accuracy"), "rmse": card.get("rmse")}
    withheld: dict[str, Any] = {
        f"{name}_{side}": None for name, figure in shown.items() if figure is None for side in ("before", "after")
    }
    return replace(model, **withheld)


def _target(card: dict[str, Any]) -> Any:
    return next(row for row in card["groups"] if row["group"] == card["target"])


def _list(project: Project, names: list[str], form: str) -> None:
    with open_published(project.store) as connection:
        monitors = [MonitorTables.published(connection, name) for name in names]
        models = [(tables.monitor, _as_on_card(model)) for tables in monitors for model in _models_of(tables)]
        notes = [note for tables in monitors for note in retraining_notes(tables)]
    rows = [
        with_segment_apart({"monitor": name} | {key: getattr(model, key) for key in _LISTED})
        | _impact_ratios(model)
        | {key: getattr(model, key) for key in _OF_TASK}
        for name, model in models
    ]
    print_as(
        form,
        lambda: _list_page(models, notes, with_monitor=len(names) > 1),
        json=lambda: rows,
        csv=lambda: (("monitor", *_LISTED, "segment", *_RATIOS, *_OF_TASK), [list(row.values()) for row in rows]),
    )


def _impact_ratios(model: PublishedModel) -> dict[str, float | None]:
    """Those of the group that an alternative is for, as its card shows them."""
    if model.intervention not in ALTERNATIVES:
        return dict.fromkeys(_RATIOS)
    target = _target(json.loads(model.card))
    return {key: target[key] for key in _RATIOS}


def _list_page(models: list[tuple[str, PublishedModel]], notes: list[str], *, with_monitor: bool) -> Page:
    if not models:
        nothing = (
            "There are no retrained models yet. A calibration incident starts one, and so does `fairmon retrain`. "
            "With retrain.alternatives, an incident of approval rates does too."
        )
        return Page.of(nothing, Items(notes))
    rows = [{"monitor": name} | _cells(model) for name, model in models]
    header = [heading for heading in rows[0] if with_monitor or heading != "monitor"]
    if not any(model.model_version for _, model in models):
        header.remove("compared with")
    for heading, is_for_alternatives in (("ECCE", False), ("impact ratio", True)):
        if not any((model.intervention in ALTERNATIVES) == is_for_alternatives for _, model in models):
            header.remove(heading)
    for heading, is_for_amounts in (("accuracy", False), ("RMSE", True)):
        if not any((model.task == "regression") == is_for_amounts for _, model in models):
            header.remove(heading)
    if not notes and any(model.status == "candidate" for _, model in models):
        notes = ["None is recommended: no candidate has passed the gate for an incident that is still open."]
    return Page.of(Table(header, [[row[heading] for heading in header] for row in rows]), Items(notes))


def _cells(model: PublishedModel) -> dict[str, str]:
    def change(before: float | None, after: float | None, form: str | None) -> str:
        return "-" if before is None or after is None else from_to(before, after, form)

    is_alternative, ratios = model.intervention in ALTERNATIVES, _impact_ratios(model)
    ecce = change(model.incident_ecce_before, model.incident_ecce_after, None if model.task == "regression" else ".3f")
    return {
        "retrained model": str(model.version),
        "status": f"{model.status} (recommended)" if model.recommended else model.status,
        "gate": model.gate,
        "intervention": model.intervention,
        "made": f"{model.created_at:%Y-%m-%d}",
        "for": group_name(*model.target) + in_class(model.class_name),
        "compared with": f"model version {model.model_version}" if model.model_version else "-",
        "ECCE": "-" if is_alternative else ecce,
        "impact ratio": change(ratios["impact_ratio_before"], ratios["impact_ratio_after"], ".3f"),
        "accuracy": change(model.accuracy_before, model.accuracy_after, ".1%"),
        "RMSE": change(model.rmse_before, model.rmse_after, None),
    }


def _show(project: Project, name: str, number: int | None, form: str) -> None:
    with open_published(project.store) as connection:
        tables = MonitorTables.published(connection, name)
        models = [model for model in _models_of(tables) if number in (None, model.version)]
        events = tables.read(ModelEvent, "model_events")
    if not models:
        raise InputError(
            f"There is no {retrained_model(number) if number else 'retrained model'}. See `fairmon models`."
        )
    card, artifact = card_data(name, models[-1], events), models[-1].artifact
    # As Markdown it is the file card.md, which stands beside the artifact and cannot follow the incidents.
    page = card_page(card | {"recommended": False} if form == "markdown" else card)
    if form == "table":
        page = replace(page, sections=[*page.sections, Section("", [f"Artifact: {artifact}"])])
    print_as(form, lambda: page, json=lambda: with_segment_apart(card) | {"artifact": artifact})


def _switch(
    project: Project, name: str, action: str, version: int | None, *, by: str | None, reason: str | None, force: bool
) -> int:
    from fairmon.config.clock import local_now
    from fairmon.monitor.alerting import send_model_alerts
    from fairmon.registry.mlflow_copy import update_copy
    from fairmon.registry.promotion import promote, roll_back
    from fairmon.registry.records import publish_registry, this_user
    from fairmon.store.private import open_store

    now = local_now(project.monitor(name))
    if action == "promote" and version is None:
        raise InputError("Name the retrained model to promote, as in `fairmon models promote 2`.")
    actor, reason = by or this_user(), (reason or "").strip() or None
    with open_store(project.store, name) as store:
        with store.transaction():
            if version is None:
                done = roll_back(store, now, actor=actor, reason=reason)
            else:
                done = promote(store, version, now, actor=actor, reason=reason, force=force)
        publish_registry(store)
    say(done)
    if version is not None:
        say(
            f"Your service gets it from fairmon.registry.load_promoted(). Log v{version}, or any other new name, in "
            "the monitor's model_version column, so that its rows are judged apart from the old model's."
        )
    statuses = [print_error(fault) for fault in send_model_alerts(project, name)]
    update_copy(project, name)
    return max(statuses, default=0)
