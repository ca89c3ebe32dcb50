"""`fairmon report`."""

import re
from argparse import Namespace
from datetime import date, datetime, timedelta

from fairmon.config import load_project
from fairmon.errors import InputError
from fairmon.report import write_monitor_report


def execute(arguments: Namespace) -> int:
    start = arguments.start and _span("--from", arguments.start)[0]
    end = arguments.end and _span("--to", arguments.end)[1]
    write_monitor_report(
        load_project(arguments.config), arguments.monitor, arguments.output, start or None, end or None
    )
    print(arguments.output)
    return 0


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
