"""The steps in which vintages and their ages are counted. This module is light on imports.

A vintage is the predictions of one step. A label's age is how many steps later it came.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from math import ceil

import numpy as np
from numpy.typing import ArrayLike

from fairmon.config import Monitor
from fairmon.config.monitor import WINDOWS_PER_YEAR
from fairmon.metrics.arrays import Ints

# Each band of scores has an arrival curve of its own.
BAND_EDGES = (0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95)
_MOST_AGES = 125
# For each step: NumPy's unit, how many make a step, and how many a step's start lies before 1970.
_UNITS = {
    "hour": ("h", 1, 0),
    "day": ("D", 1, 0),
    "week": ("D", 7, 3),
    "month": ("M", 1, 0),
    "quarter": ("M", 3, 0),
    "year": ("M", 12, 0),
}


def is_wanted(monitor: Monitor) -> bool:
    """With a delay that is shorter than a window, there is nothing to be early about."""
    return bool(monitor.label_time and monitor.delay and monitor.delay >= 0.9 * monitor.window_length)


def why_unsupported(monitor: Monitor) -> str | None:
    if monitor.task != "binary" or monitor.class_name:
        return "it is for binary classifiers"
    if monitor.estimated:
        return "it cannot use group probabilities"
    if monitor.raw_score or not monitor.score:
        return "it needs scores that are probabilities"
    return None if "calibration" in monitor.tolerances else "it needs the check calibration"


def has_vintages(monitor: Monitor) -> bool:
    return is_wanted(monitor) and not why_unsupported(monitor)


@dataclass(frozen=True)
class Steps:
    unit: str
    n_ages: int  # a vintage is mature at the end of the step that comes this many later

    @classmethod
    def of(cls, monitor: Monitor) -> "Steps":
        """The monitor's windows, or longer steps where its delay would span too many."""
        years = (monitor.delay or timedelta()) / timedelta(days=WINDOWS_PER_YEAR["day"])
        units = list(_UNITS)[list(_UNITS).index(monitor.window) :]
        unit = next((unit for unit in units if years * WINDOWS_PER_YEAR[unit] <= _MOST_AGES), units[-1])
        return cls(unit, max(ceil(round(years * WINDOWS_PER_YEAR[unit], 6)), 1))

    @property
    def per_year(self) -> float:
        return WINDOWS_PER_YEAR[self.unit]

    @property
    def days(self) -> float:
        return WINDOWS_PER_YEAR["day"] / self.per_year

    @property
    def fewest_vintages(self) -> int:
        """A curve needs this many mature ones, and is learnt again whenever there are this many more."""
        return max(self.n_ages // 3, 7 if self.unit in ("hour", "day") else 3)

    @property
    def most_vintages(self) -> int:
        return 6 * self.fewest_vintages

    def numbers(self, times: ArrayLike) -> Ints:
        """The steps that hold these times."""
        unit, length, offset = _UNITS[self.unit]
        return (np.asarray(times, "datetime64[us]").astype(f"datetime64[{unit}]").astype(np.int64) + offset) // length

    def number(self, time: datetime) -> int:
        return int(self.numbers(np.datetime64(time)))

    def start(self, step: int) -> datetime:
        unit, length, offset = _UNITS[self.unit]
        start: datetime = np.array(step * length - offset).astype(f"datetime64[{unit}]").astype("datetime64[us]").item()
        return start
