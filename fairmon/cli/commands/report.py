"""`fairmon report`."""

from pathlib import Path

import click

from fairmon.cli.grammar import (
    command,
    config_flag,
    monitors_flag,
)
from fairmon.cli.monitors import chosen_monitors
from fairmon.config import load_project
from fairmon.config.dates import parse_period
from fairmon.report import write_monitor_report


@command
@config_flag
@monitors_flag
@click.option("--from", "first", metavar="DATE", help="The first day, month or year, as in 2026-03-01 or 2026-03.")
@click.option("--to", "last", metavar="DATE", help="The last day, month or year, which is included.")
@click.option(
    "-o", "--output", metavar="FILE.html", type=Path, default="report.html", help="The default is report.html."
)
def report(config: Path, monitor_names: list[str] | None, first: str | None, last: str | None, output: Path) -> int:
    start = parse_period(first, "--from")[0] if first else None
    end = parse_period(last, "--to")[1] if last else None
    project = load_project(config)
    monitors, status = chosen_monitors(project, monitor_names)
    if monitors:
        write_monitor_report(project, monitor_names, output, start, end)
        print(output)
    return status
