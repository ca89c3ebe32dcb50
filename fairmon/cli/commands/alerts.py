"""`fairmon alerts`: what was sent, and a test of every URL."""

from pathlib import Path

import click

from fairmon.cli.formats import print_csv, print_json, print_table
from fairmon.cli.grammar import (
    OneOf,
    command,
    config_flag,
    format_flag,
    monitors_flag,
)
from fairmon.cli.output import print_error
from fairmon.config import Monitor, load_project
from fairmon.config.clock import local_now
from fairmon.errors import InputError, OperationalError
from fairmon.incidents.alerts.message import compose
from fairmon.incidents.alerts.receivers import receivers_of
from fairmon.sql import literals, query
from fairmon.store.published import ask


@command
@click.argument("verb", metavar="[test]", type=OneOf(["test"]), required=False)
@config_flag
@monitors_flag
@format_flag("json", "csv")
def alerts(verb: str | None, config: Path, monitor_names: list[str] | None, form: str) -> int:
    project = load_project(config)
    monitors = {name: project.monitor(name) for name in monitor_names or project.monitors}
    if verb == "test":
        if not any(monitor.alerts.urls for monitor in monitors.values()):
            raise InputError(
                f"There is no URL to test. List some as `urls` in [monitors.{next(iter(monitors))}.alerts]."
            )
        return max([_test(name, monitor) for name, monitor in monitors.items()])
    header, rows = ask(project.store, query("sent_alerts", monitors=literals(monitors)))
    if form == "json":
        print_json([dict(zip(header, row, strict=True)) for row in rows])
    else:
        (print_csv if form == "csv" else print_table)(header, rows)
    return 0


def _test(name: str, monitor: Monitor) -> int:
    lines = ["This is a test. Nothing is wrong."]
    alert, status = compose(name, "test", "test", "test alert", lines, local_now(monitor)), 0
    if not monitor.alerts.urls:
        print(f"{name}: no URL is configured.")
    for receiver in receivers_of(name, monitor):
        try:
            receiver.send(alert)
        except InputError as error:
            status = max(status, print_error(error, prefix=f"{name}: "))
        except OperationalError as error:
            status = max(status, print_error(error, prefix=f"{name}: the test alert did not get to {receiver.name}. "))
        else:
            print(f"{name}: {receiver.name} accepted test alert {alert.alert_id}.", flush=True)
    return status
