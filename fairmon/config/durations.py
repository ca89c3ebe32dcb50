"""Lengths of time, as in "30d"."""

import re
from datetime import timedelta

from fairmon.errors import InputError

_UNITS = {"m": timedelta(minutes=1), "h": timedelta(hours=1), "d": timedelta(days=1), "w": timedelta(weeks=1)}


def duration(text: str, key: str) -> timedelta:
    # A bare "m" could mean months.
    match = re.fullmatch(r"(\d{1,5}) ?(h|d|w|min|minutes?|hours?|days?|weeks?)", text.strip().lower())
    if not match:
        raise InputError(f'{key}: write hours, days or weeks, as in "36h", "30d" or "8w", not {text!r}.')
    return int(match[1]) * _UNITS[match[2][0]]
