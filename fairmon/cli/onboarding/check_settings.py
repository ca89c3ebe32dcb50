"""Check the settings that loading a configuration leaves until they are used. Nothing is sent or written."""

import os
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from fairmon.cli.onboarding.diagnostics import Diagnostics
from fairmon.config import Monitor, Project
from fairmon.config.class_specs import checks_in_use
from fairmon.config.classes import audited_classes
from fairmon.config.schedule import next_run
from fairmon.config.secrets import expand
from fairmon.errors import InputError, OperationalError
from fairmon.incidents.alerts.receivers import receivers_at
from fairmon.monitor.run import check_installed
from fairmon.text import listing


def check_project(project: Project) -> Diagnostics:
    found = Diagnostics()
    with found.trying("store: "):
        _check_writable(project.store)
    with found.trying("publish_to: "):
        for template in project.publish_to.templates if project.publish_to else ():
            expand(template)
    return found


def check_settings(monitor: Monitor, folder: Path) -> Diagnostics:
    found = Diagnostics()
    rule = f" The decision is {monitor.decision_source}." if monitor.has_decision else ""
    found.ok(f"checks: {', '.join(checks_in_use(monitor))}, for each {monitor.window}.{rule}{_wishes(monitor)}")
    if monitor.schedule is not None:
        due = next_run(monitor.schedule, datetime.now(ZoneInfo(monitor.timezone)))
        found.ok(f"schedule: next at {due:%Y-%m-%d %H:%M} ({monitor.timezone}).")
    receivers = receivers_at(monitor.alerts.urls)
    for receiver in receivers:
        with found.trying():
            found.ok(f"alerts: {receiver.name} is for {receiver.service.service_name}. Nothing was sent.")
    if monitor.alerts.prometheus_dir:
        with found.trying("alerts.prometheus_dir: "):
            _check_writable(folder / Path(monitor.alerts.prometheus_dir).expanduser())
    elif not receivers:
        found.note("alerts: there are no urls, so an incident tells nobody.")
    with found.trying():
        check_installed(monitor)
    if monitor.engine == "spark":
        with found.trying("engine: "):
            expand(f"{monitor.master} {monitor.warehouse}")
    if retrain := monitor.retrain:
        with found.trying("retrain: "):
            expand(retrain.mlflow or "")
            file = (retrain.train or "").rpartition(":")[0]
            if file.endswith(".py") and not (folder / file).is_file():
                raise InputError(f"there is no file {file} in {folder}.")
    return found


def _wishes(monitor: Monitor) -> str:
    """What the configuration says that people want, so that a wrong direction is noticed."""
    if not monitor.is_multiclass:
        wanted = ("lower amounts", "higher amounts") if monitor.is_regression else ("decision 0", "decision 1")
        return f" People want {wanted[monitor.favorable_decision]}." if monitor.needs_favorable else ""
    sentences = {
        1: " People want {}.",
        0: " People are harmed by {}.",
        None: " Only calibration and accuracy are checked for {}, with no direction stated.",
    }
    classes = audited_classes(monitor)
    named = {key: [each.name for each in classes if each.favorable == key] for key in sentences}
    return "".join(sentences[key].format(listing(names)) for key, names in named.items() if names)


def _check_writable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest} is not a folder.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise OperationalError(f"{nearest} cannot be written to.")
