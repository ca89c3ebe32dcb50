"""`fairmon retrain`."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from fairmon.cli.grammar import (
    by_flag,
    command,
    config_flag,
    listed,
    monitor_flag,
)
from fairmon.cli.output import print_error, show_progress
from fairmon.config import Project, flag_values, load_project
from fairmon.errors import InputError
from fairmon.monitor.alerting import tell_of_models
from fairmon.registry.records import FAILED, this_user
from fairmon.registry.retraining.by_hand import order_by_hand
from fairmon.report.model_summary import describe_model
from fairmon.report.terminal import paragraph
from fairmon.store.private import open_store


@command
@config_flag
@monitor_flag
@by_flag
@click.option("--incident", metavar="ID", help="The default is the new calibration incident with the largest gap.")
@listed("--group", "group", "COL=VALUE", "The group to improve. Repeat it for a crossing.", flag_values.column_values)
@click.option("--since", metavar="DATE", help="When the drift began. The default is the incident's onset.")
@click.option("--intervention", metavar="NAME", help="In place of the configured one.")
def retrain(
    config: Path,
    monitor_name: str | None,
    by: str | None,
    incident: str | None,
    group: dict[str, str] | None,
    since: str | None,
    intervention: str | None,
) -> int:
    project = load_project(config)
    name = project.one_monitor(monitor_name)
    project = _with_intervention(project, name, intervention)
    choices: dict[str, Any] = {"incident_id": incident, "group": group or {}, "since": _date(since)}
    show_progress()
    with open_store(project.store, name) as store:
        order = order_by_hand(store, project.monitor(name), by or this_user(), **choices)
    from fairmon.registry.retraining.retrain import retrain as retrain_monitor

    outcome = retrain_monitor(project, name, order)
    for model in outcome.models:
        print("\n".join(paragraph(line, hanging=2) for line in describe_model(model)))
    if faults := outcome.faults + tell_of_models(project, name, next(iter(outcome.faults), None)):
        return max(map(print_error, faults))
    return int(outcome.models[-1]["gate"] == FAILED)


def _with_intervention(project: Project, name: str, intervention: str | None) -> Project:
    monitor = project.monitor(name)
    if monitor.retrain is None:
        raise InputError(f"Monitor {name!r} does not retrain. Add the table [monitors.{name}.retrain].")
    monitor.retrain.check_installed()
    settings = replace(monitor.retrain, intervention=intervention or monitor.retrain.intervention)
    return replace(project, monitors=project.monitors | {name: replace(monitor, retrain=settings)})


def _date(text: str | None) -> datetime | None:
    try:
        return None if text is None else datetime.fromisoformat(text).replace(tzinfo=None)
    except ValueError:
        raise InputError(f"--since: write a date such as 2025-03-01, not {text!r}.") from None
