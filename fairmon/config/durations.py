"""Lengths of time, as in "30d"."""

import re
from datetime import timedelta

from fairmon.errors import InputError

_UNITS = {"m": timedelta(minutes=1), "h": timedelta(hours=1), "d": timedelta(days=1), "w": timedelta(weeks=1)}
# A bare "m" could mean months.
_UNIT_NAMES = "h|d|w|min|minutes?|hours?|days?|weeks?"
# A schema's patterns have no flag for letter case.
_IN_ANY_CASE = "".join(f"[{char}{char.upper()}]" if char.isalpha() else char for char in _UNIT_NAMES)
DURATION = {"pattern": rf"^\s*(\d{{1,5}}) ?({_IN_ANY_CASE})\s*$"}


def duration(text: str, key: str) -> timedelta:
    match = re.match(DURATION["pattern"], text)
    if not match:
        raise InputError(f'{key}: write hours, days or weeks, as in "36h", "30d" or "8w", not {text!r}.')
    return int(match[1]) * _UNITS[match[2][0].lower()]
