"""Probes and test requests, which go on when a log's real traffic has stopped."""

from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from statistics import median

from fairmon.config import Monitor

# A day has only a trickle with under this part of the usual rows. A group's rows are judged by the same part.
TRICKLE = 0.1
# More than a probe every five minutes is real traffic, unless it is under this smaller part.
_MOST_PROBES_A_DAY, _SLIGHT_TRICKLE = 300, 0.01
# The usual is the median of this many days with rows, and needs the second number of them.
_USUAL_DAYS, _FEWEST_DAYS = 28, 4
# A log has resumed with this part of a usual window's rows.
_RESUMED = 0.25


def without_trickle(rows: Mapping[datetime, int], monitor: Monitor, stopped: datetime | None) -> set[datetime]:
    """The windows of `rows` that show the log to be alive. `stopped` is the onset of an open incident, if any.

    Hours are judged by their day, since nights are quiet. A longer window counts as one day.
    """
    by_day = Counter[datetime]()
    for start, n_rows in rows.items():
        by_day[_day(start)] += n_rows
    days, sizes = list(by_day), list(by_day.values())
    window_days = monitor.window_days

    def usual_before(day: int) -> float:
        return median(sizes[max(day - _USUAL_DAYS, 0) : day])

    def above_trickle(usual: float) -> set[datetime]:
        limit = _trickle_limit(usual, window_days)
        return {start for start in rows if by_day[_day(start)] >= limit}

    if stopped and (n_before := sum(day < stopped for day in days)):
        real = above_trickle(usual := usual_before(n_before))
        needed = _RESUMED / TRICKLE * _trickle_limit(usual, window_days) * min(window_days, 1)
        if sum(rows[start] for start in real if start >= stopped) < needed:
            return {start for start in real if start < stopped} or set(rows)
    # The newest day may have only just begun, so a trickle takes two. Of several falls, the earliest counts.
    level, largest_since = None, sizes[-1]
    for day in range(len(days) - 2, _FEWEST_DAYS - 1, -1):
        largest_since = max(largest_since, sizes[day])
        if sizes[day - 1] > largest_since and largest_since < _trickle_limit(usual_before(day), window_days):
            level = usual_before(day)
    return set(rows) if level is None else above_trickle(level)


def _trickle_limit(usual: float, window_days: float) -> float:
    return min(TRICKLE * usual, max(_MOST_PROBES_A_DAY * max(window_days, 1), _SLIGHT_TRICKLE * usual))


def _day(start: datetime) -> datetime:
    return start.replace(hour=0)
