"""`fairmon report`."""

import re
from datetime import date, datetime, timedelta
from pathlib import Path

import click

from fairmon.cli.grammar import (
    command,
    config_flag,
    monitors_flag,
)
from fairmon.cli.monitors import chosen_monitors
from fairmon.config import load_project
from fairmon.errors import InputError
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
    start = _span("--from", first)[0] if first else None
    end = _span("--to", last)[1] if last else None
    project = load_project(config)
    monitors, status = chosen_monitors(project, monitor_names)
    if monitors:
        write_monitor_report(project, monitor_names, output, start, end)
        print(output)
    return status


def _span(option: str, text: str) -> tuple[datetime, datetime]:
    """When the year, month, day or moment in `text` starts, and when it is over."""
    try:
        if found := re.fullmatch(r"(\d{4})(?:-(\d\d))?", text):
            year, first, last = int(found[1]), int(found[2] or 1), int(found[2] or 12)
            return datetime(year, first, 1), datetime(year + last // 12, last % 12 + 1, 1)
        moment = datetime.fromisoformat(text)
        return moment, moment + (timedelta(days=1) if len(text) <= len(str(date.max)) else timedelta(microseconds=1))
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{option} {text}: write a date as in 2026-03-31, 2026-03, 2026 or 2026-03-31T14:00."
        ) from error
