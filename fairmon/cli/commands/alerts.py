"""`fairmon alerts`: what was sent, and a test of every URL."""

import secrets
from pathlib import Path

import click

from fairmon.cli.formats import format_flag, print_as, query_table
from fairmon.cli.grammar import OneOf, command, config_flag, monitors_flag
from fairmon.cli.monitors import chosen_monitors
from fairmon.cli.output import print_error
from fairmon.config import Monitor, load_project
from fairmon.config.clock import local_now
from fairmon.errors import InputError, OperationalError
from fairmon.incidents.alerts.message import compose
from fairmon.incidents.alerts.receivers import receivers_at
from fairmon.report.page import Page
from fairmon.sql import literals, query
from fairmon.store.published import ask


@command
@click.argument("verb", metavar="[test]", type=OneOf(["test"]), required=False)
@config_flag
@monitors_flag
@format_flag("json", "csv")
def alerts(verb: str | None, config: Path, monitor_names: list[str] | None, form: str) -> int:
    project = load_project(config)
    monitors, status = chosen_monitors(project, monitor_names)
    if not monitors:
        return status
    if verb == "test":
        if not any(monitor.alerts.urls for monitor in monitors.values()):
            raise InputError(
                f"There is no URL to test. List some as `urls` in [monitors.{next(iter(monitors))}.alerts]."
            )
        return max(status, *(_test(name, monitor) for name, monitor in monitors.items()))
    header, rows = ask(project.store, query("sent_alerts", monitors=literals(monitors)))
    print_as(
        form,
        lambda: Page.of(query_table(header, rows)),
        json=lambda: [dict(zip(header, row, strict=True)) for row in rows],
        csv=lambda: (header, rows),
    )
    return status


def _test(name: str, monitor: Monitor) -> int:
    from fairmon.incidents.alerts.delivery import send_unrecorded

    lines = ["This is a test. Nothing is wrong."]
    alert, status = compose(name, "test", "test", "test alert", lines, local_now(monitor)), 0
    if not monitor.alerts.urls:
        print(f"{name}: no URL is configured.")
    for receiver in receivers_at(monitor.alerts.urls):
        try:
            send_unrecorded(receiver, alert, f"fairmon-test-{secrets.token_hex(6)}", and_close=True)
        except InputError as error:
            status = max(status, print_error(error, prefix=f"{name}: "))
        except OperationalError as error:
            status = max(status, print_error(error, prefix=f"{name}: the test alert did not get to {receiver.name}. "))
        else:
            print(f"{name}: {receiver.name} accepted test alert {alert.alert_id}.", flush=True)
    return status
