"""`fairmon status`."""

from pathlib import Path

import click

from fairmon.cli.formats import format_flag, print_json, print_page
from fairmon.cli.grammar import command, config_flag, monitors_flag
from fairmon.cli.monitors import chosen_monitors
from fairmon.config import load_project
from fairmon.errors import OperationalError
from fairmon.monitor.health import read_health
from fairmon.report.page import Page
from fairmon.report.retraining_notes import retraining_notes
from fairmon.report.status import mistake_document, mistake_section, status_document, status_section
from fairmon.store.published import open_published
from fairmon.store.tables import MonitorTables


@command
@config_flag
@monitors_flag
@format_flag("json", "prometheus")
@click.option("--all", "every_group", is_flag=True, help="Show every group.")
@click.option("--exit-code", is_flag=True, help="Exit 1 for an open incident or a failing check, and 3 for a fault.")
def status(config: Path, monitor_names: list[str] | None, form: str, every_group: bool, exit_code: bool) -> int:
    project = load_project(config)
    monitors, _ = chosen_monitors(project, monitor_names)
    mistakes = {name: error for name, error in project.mistakes.items() if name in (monitor_names or project.names)}
    with open_published(project.store) as connection:
        published = {name: MonitorTables.published(connection, name) for name in monitors}
        healths = [read_health(tables, project) for tables in published.values()]
        if form == "prometheus":
            from fairmon.monitor.prometheus import Reading, exposition, readings_of

            readings = {health.name: readings_of(published[health.name], health) for health in healths}
            print(exposition(readings | {name: [Reading("last_run_success", 0)] for name in mistakes}), end="")
        elif form == "json":
            print_json([*map(status_document, healths), *(mistake_document(*each) for each in mistakes.items())])
        else:
            sections = [
                status_section(health, retraining_notes(published[health.name]), every_group=every_group)
                for health in healths
            ]
            print_page(Page("", "", [*sections, *map(mistake_section, mistakes)]), form)
    if not exit_code:
        return 0
    return OperationalError.exit_status if mistakes else max(health.exit_status for health in healths)
