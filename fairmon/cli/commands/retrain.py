"""`fairmon retrain`."""

from argparse import Namespace
from dataclasses import replace
from datetime import datetime

from fairmon.cli.commands.run import show_progress
from fairmon.cli.main import report
from fairmon.config import Project, load_project
from fairmon.errors import InputError
from fairmon.monitor.alerting import tell_of_models
from fairmon.registry.records import FAILED, this_user
from fairmon.registry.retraining.by_hand import order_by_hand
from fairmon.registry.retraining.summary import describe_model
from fairmon.report.terminal import paragraph
from fairmon.store.private import open_store


def execute(arguments: Namespace) -> int:
    project = load_project(arguments.config)
    name = project.one_monitor(arguments.monitor)
    project = _with_intervention(project, name, arguments.intervention)
    choices = {"incident_id": arguments.incident, "group": _group(arguments.group), "since": _date(arguments.since)}
    show_progress()
    with open_store(project.store, name) as store:
        order = order_by_hand(store, project.monitor(name), arguments.by or this_user(), **choices)
    from fairmon.registry.retraining.retrain import retrain

    outcome = retrain(project, name, order)
    for model in outcome.models:
        print("\n".join(paragraph(line, hanging=2) for line in describe_model(model)))
    if faults := outcome.faults + tell_of_models(project, name, next(iter(outcome.faults), None)):
        return max(map(report, faults))
    return int(outcome.models[-1]["gate"] == FAILED)


def _with_intervention(project: Project, name: str, intervention: str | None) -> Project:
    monitor = project.monitor(name)
    if monitor.retrain is None:
        raise InputError(f"Monitor {name!r} does not retrain. Add the table [monitors.{name}.retrain].")
    monitor.retrain.check_installed()
    settings = replace(monitor.retrain, intervention=intervention or monitor.retrain.intervention)
    return replace(project, monitors=project.monitors | {name: replace(monitor, retrain=settings)})


def _group(pairs: list[str] | None) -> dict[str, str]:
    for pair in pairs or ():
        if "=" not in pair:
            raise InputError(f"--group: write COL=VALUE, as in race=Black, not {pair!r}.")
    return dict(pair.split("=", 1) for pair in pairs or ())


def _date(text: str | None) -> datetime | None:
    try:
        return None if text is None else datetime.fromisoformat(text).replace(tzinfo=None)
    except ValueError:
        raise InputError(f"--since: write a date such as 2025-03-01, not {text!r}.") from None
