"""`fairmon models`."""

import re
from pathlib import Path
from typing import Any

import click

from fairmon.cli.formats import print_csv, print_json
from fairmon.cli.grammar import (
    OneOf,
    by_flag,
    command,
    config_flag,
    format_flag,
    monitor_flag,
)
from fairmon.cli.output import print_error
from fairmon.config import Project, load_project
from fairmon.database import records
from fairmon.errors import InputError
from fairmon.metrics.groups import group_name
from fairmon.report.cards import Row, card_data, markdown, plain_text
from fairmon.report.terminal import paragraph, table
from fairmon.sql import literals
from fairmon.store.published import open_published
from fairmon.text import printable

_LISTED = (
    *("monitor", "version", "status", "gate", "intervention", "group_data", "created_at", "incident_id"),
    *("attributes", "group_values", "incident_ecce_before", "incident_ecce_after", "accuracy_before", "accuracy_after"),
    *("reason", "artifact"),
)


@command
@click.argument("action", type=OneOf(["list", "show", "promote", "rollback"]), default="list")
@click.argument("model", metavar="[VERSION]", required=False)
@config_flag
@monitor_flag
@by_flag
@format_flag("json", "csv", "markdown")
@click.option("--reason", metavar="TEXT", help="Why you promote or roll back, for the record.")
@click.option("--force", is_flag=True, help="Promote a model that did not pass. It needs --reason.")
def models(action: str, model: str | None, config: Path, monitor_name: str | None, form: str, **record: Any) -> int:
    project = load_project(config)
    if model and action in ("list", "rollback"):
        raise InputError(f"`fairmon models {action}` takes no version.")
    if form == {"list": "markdown", "show": "csv"}.get(action):
        raise InputError(f"`fairmon models {action}` has no format {form}.")
    if action == "list":
        names = [project.one_monitor(monitor_name)] if monitor_name else list(project.monitors)
        _list(_published(project, "models", names), form, several=len(names) > 1)
    elif action == "show":
        _show(project, project.one_monitor(monitor_name), _version(model), form)
    else:
        return _switch(project, project.one_monitor(monitor_name), action, _version(model), **record)
    return 0


def _version(text: str | None) -> int | None:
    if text is not None and not re.fullmatch(r"[vV]?[0-9]{1,9}", text):
        raise InputError(f"A version is a number such as 2 or v2, not {text!r}.")
    return None if text is None else int(text.lstrip("vV"))


def _published(project: Project, name: str, monitors: list[str]) -> list[Row]:
    with open_published(project.store) as connection:
        return records(connection, f"FROM {name} WHERE list_contains({literals(monitors)}, monitor)")


def _list(models: list[Row], form: str, *, several: bool) -> None:
    if form == "json":
        print_json([{key: model[key] for key in _LISTED} for model in models])
    elif form == "csv":
        print_csv(_LISTED, [[model[key] for key in _LISTED] for model in models])
    elif not models:
        print("There are no models yet. A calibration incident starts one, and so does `fairmon retrain`.")
    else:
        header = ["monitor", "version", "status", "gate", "intervention", "made", "for", "ECCE", "accuracy"]
        print(table(header[not several :], [_cells(model)[not several :] for model in models]))


def _cells(model: Row) -> list[str]:
    def change(name: str, form: str) -> str:
        before, after = model[f"{name}_before"], model[f"{name}_after"]
        return "-" if before is None else f"{before:{form}} to {after:{form}}"

    return [
        model["monitor"],
        f"v{model['version']}",
        *(model[key] for key in ("status", "gate", "intervention")),
        f"{model['created_at']:%Y-%m-%d}",
        group_name(model["attributes"], model["group_values"]),
        change("incident_ecce", ".3f"),
        change("accuracy", ".1%"),
    ]


def _show(project: Project, name: str, version: int | None, form: str) -> None:
    models = [model for model in _published(project, "models", [name]) if version in (None, model["version"])]
    if not models:
        raise InputError(f"There is no model{'' if version is None else f' v{version}'}. See `fairmon models`.")
    model, events = models[-1], _published(project, "model_events", [name])
    if form == "json":
        print_json(card_data(model, events) | {"artifact": model["artifact"]})
    elif form == "markdown":
        print(markdown(model, events), end="")
    else:
        print(plain_text(model, events), printable(f"Artifact: {model['artifact']}"), sep="\n\n")


def _switch(
    project: Project, name: str, action: str, version: int | None, *, by: str | None, reason: str | None, force: bool
) -> int:
    from fairmon.config.clock import local_now
    from fairmon.monitor.alerting import tell_of_models
    from fairmon.registry.mlflow_copy import update_copy
    from fairmon.registry.promotion import promote, roll_back
    from fairmon.registry.records import publish_registry, this_user
    from fairmon.store.private import open_store

    now = local_now(project.monitor(name))
    if action == "promote" and version is None:
        raise InputError("Name the version to promote, as in `fairmon models promote 2`.")
    actor, reason = by or this_user(), (reason or "").strip() or None
    with open_store(project.store, name) as store:
        with store.transaction():
            if version is None:
                done = roll_back(store, now, actor=actor, reason=reason)
            else:
                done = promote(store, version, now, actor=actor, reason=reason, force=force)
        publish_registry(store)
    print(paragraph(done), flush=True)
    if version is not None:
        print(
            paragraph(
                "Your service gets it from fairmon.registry.load_promoted(). Log its `version` in the monitor's "
                "model_version column, so that its rows are judged apart from the old model's."
            )
        )
    statuses = [print_error(fault) for fault in tell_of_models(project, name)]
    update_copy(project, name)
    return max(statuses, default=0)
