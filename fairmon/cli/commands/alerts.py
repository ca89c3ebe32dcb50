"""`fairmon alerts`: what was sent, and a test of every URL."""

from argparse import Namespace

from fairmon.cli.formats import print_csv, print_json, print_table
from fairmon.cli.main import report
from fairmon.config import Monitor, load_project
from fairmon.config.clock import local_now
from fairmon.errors import InputError, OperationalError
from fairmon.incidents.alerts.message import compose
from fairmon.incidents.alerts.receivers import receivers_of
from fairmon.sql import literals, query
from fairmon.store.published import ask


def execute(arguments: Namespace) -> int:
    project = load_project(arguments.config)
    monitors = {name: project.monitor(name) for name in arguments.monitor or project.monitors}
    if arguments.verb == "test":
        if not any(monitor.alerts.urls for monitor in monitors.values()):
            raise InputError(
                f"There is no URL to test. List some as `urls` in [monitors.{next(iter(monitors))}.alerts]."
            )
        return max([_test(name, monitor) for name, monitor in monitors.items()])
    header, rows = ask(project.store, query("sent_alerts", monitors=literals(monitors)))
    if arguments.format == "json":
        print_json([dict(zip(header, row, strict=True)) for row in rows])
    else:
        (print_csv if arguments.format == "csv" else print_table)(header, rows)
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
            status = max(status, report(error, prefix=f"{name}: "))
        except OperationalError as error:
            status = max(status, report(error, prefix=f"{name}: the test alert did not get to {receiver.name}. "))
        else:
            print(f"{name}: {receiver.name} accepted test alert {alert.alert_id}.", flush=True)
    return status
