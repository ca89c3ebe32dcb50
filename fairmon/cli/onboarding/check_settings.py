"""Check the settings that loading a configuration leaves until they are used. Nothing is sent or written."""

import os
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from fairmon.cli.onboarding.diagnostics import Diagnostics
from fairmon.config import Monitor, Project
from fairmon.config.schedule import next_run
from fairmon.config.secrets import expand
from fairmon.errors import InputError, OperationalError
from fairmon.incidents.alerts.receivers import receivers_at
from fairmon.monitor.run import check_installed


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
    rule += f" People want decision {monitor.favorable}." if monitor.needs_favorable else ""
    found.ok(f"checks: {', '.join(monitor.tolerances)}, for each {monitor.window}.{rule}")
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


def _check_writable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest} is not a folder.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise OperationalError(f"{nearest} cannot be written to.")
