"""When a log usually has rows."""

from collections.abc import Sequence
from datetime import datetime, timedelta

import numpy as np

from fairmon.config import Monitor
from fairmon.metrics.arrays import Bools, Floats, Ints

_HOUR, _HOURS_A_WEEK = timedelta(hours=1), 7 * 24
_A_MONDAY = datetime(2001, 1, 1)
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
# Habits are learnt from the last eight weeks, or from this many windows if they reach further back.
_SPAN, _FEWEST_WINDOWS = timedelta(weeks=8), 20
# An hour of the week is idle if it has had rows less often than this, beside the busiest.
_IDLE = 0.5


def window_end(start: datetime, monitor: Monitor) -> datetime:
    if monitor.window not in _MONTHS:
        return start + timedelta(hours=round(monitor.window_length / _HOUR))
    years, month = divmod(start.month - 1 + _MONTHS[monitor.window], 12)
    return start.replace(year=start.year + years, month=month + 1)


def window_of(time: datetime, monitor: Monitor) -> datetime:
    """The start of the window that holds a time."""
    if monitor.window in _MONTHS:
        return datetime(time.year, time.month - (time.month - 1) % _MONTHS[monitor.window], 1)
    length = window_end(_A_MONDAY, monitor) - _A_MONDAY
    return time - (time - _A_MONDAY) % length


class Calendar:
    """Measures time without the nights and weekends on which this log has no rows."""

    def __init__(self, starts: Sequence[datetime], monitor: Monitor) -> None:
        """`starts` are those of the windows with rows, in order."""
        recent = [s for k, s in enumerate(starts) if s >= starts[-1] - _SPAN or k >= len(starts) - _FEWEST_WINDOWS]
        ends = [window_end(start, monitor) for start in recent]
        busy = np.ones(_HOURS_A_WEEK, bool)
        if monitor.window in ("hour", "day"):
            hours = np.add.outer([_hours(start) for start in recent], np.arange(round(monitor.window_length / _HOUR)))
            busy = _busy_hours(hours.ravel().astype(int))
        self._busy_before = np.concatenate([[0], np.cumsum(busy)])
        pauses = np.sort(self._busy_hours_until(recent[1:]) - self._busy_hours_until(ends[:-1]))
        # The longest pause may have been an outage, but not both of the two longest.
        self.usual_pause = float(pauses[-2]) * _HOUR if len(pauses) > 1 else timedelta(0)

    def busy_time(self, start: datetime, end: datetime) -> timedelta:
        before, after = self._busy_hours_until([start, end])
        return float(after - before) * _HOUR

    def _busy_hours_until(self, times: Sequence[datetime]) -> Floats:
        weeks, hour = np.divmod(np.array([_hours(time) for time in times]), _HOURS_A_WEEK)
        return np.asarray(
            weeks * self._busy_before[-1] + np.interp(hour, np.arange(_HOURS_A_WEEK + 1), self._busy_before)
        )


def _hours(time: datetime) -> float:
    return (time - _A_MONDAY) / _HOUR


def _busy_hours(with_rows: Ints) -> Bools:
    """For each hour of the week. One that the log has not reached goes by the time of day, with weekends idle."""
    passed = np.arange(with_rows[0], with_rows[-1] + 1)
    had, chances = (
        np.bincount(hours % _HOURS_A_WEEK, minlength=_HOURS_A_WEEK).reshape(7, 24) for hours in (with_rows, passed)
    )
    by_time_of_day = had.max(axis=0) * (np.arange(7) < 5)[:, None]
    share = np.where(chances > 0, had / np.maximum(chances, 1), by_time_of_day.clip(0, 1))
    return np.asarray(share >= _IDLE * share.max()).ravel()
