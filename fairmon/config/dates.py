"""Dates and times in options, such as --since, --until, --from and --to."""

import re
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from fairmon.errors import InputError


def parse_period(written: str | date, option: str) -> tuple[datetime, datetime]:
    """When the year, month, day or moment that is written starts, and when it is over. A zone is kept."""
    text = written.isoformat() if isinstance(written, date) else str(written).strip()
    try:
        if found := re.fullmatch(r"(\d{4})(?:-(\d\d))?", text):
            year, first, last = int(found[1]), int(found[2] or 1), int(found[2] or 12)
            return datetime(year, first, 1), datetime(year + last // 12, last % 12 + 1, 1)
        moment = datetime.fromisoformat(text)
        is_day = len(text) <= len("2026-03-31")
        return moment, moment + (timedelta(days=1) if is_day else timedelta(microseconds=1))
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{option}: write a date as in 2026-03-31, 2026-03, 2026 or 2026-03-31T14:00, not {text!r}."
        ) from error


def parse_time(written: str | date, option: str, timezone: str = "UTC") -> datetime:
    """When what is written starts, on the clock of `timezone`."""
    return in_zone(parse_period(written, option)[0], timezone)


def in_zone(moment: datetime, timezone: str) -> datetime:
    """A time with no zone is on that clock already."""
    return moment.astimezone(ZoneInfo(timezone)).replace(tzinfo=None) if moment.tzinfo else moment
