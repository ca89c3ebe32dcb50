"""Which rows each set of detectors sees.

The main lane holds all rows, so a change of model version interrupts nothing. A version that serves beside others has a
lane of its own as well, since the others' rows would dilute its faults.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from fairmon.incidents.drift.recovery import CALM_DAYS
from fairmon.sql import literal, literals
from fairmon.store.tables import MonitorTables

MAIN_LANE = "all versions"
# The share of the false-alarm budget for the lanes of single versions together. The main lane leaves this much unspent.
_VERSIONS_BUDGET = 0.25
# A version's lane ends when it has not served beside another for this long, and for this many windows.
_LONGEST_PAUSE, _LONGEST_PAUSE_WINDOWS = timedelta(days=CALM_DAYS), 3


@dataclass(frozen=True)
class VersionWindow:
    model_version: str
    window_start: datetime
    n_rows: int
    tolerance: float | None  # of calibration


@dataclass(frozen=True)
class Stretch:
    """The rows of some versions, or of all, from one window to another."""

    first: datetime
    last: datetime
    versions: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Lane:
    """Its windows are those that have rows, and a position is a place among them."""

    name: str
    stretches: list[Stretch]
    windows: list[list[VersionWindow]]
    budget_share: float = 1.0

    @cached_property
    def starts(self) -> list[datetime]:
        return [window[0].window_start for window in self.windows]

    @cached_property
    def last_positions(self) -> dict[str, int]:
        """Of each version, in the order of their first windows."""
        return {part.model_version: k for k, window in enumerate(self.windows) for part in window}

    def position(self, time: datetime) -> int:
        """Of the first window that starts at or after a time."""
        return bisect_left(self.starts, time)

    def tolerance(self, position: int) -> float:
        window = self.windows[position]
        return sum((part.tolerance or 0) * part.n_rows for part in window) / n_rows(window)

    def where(self, first: int, last: int) -> str:
        """SQL for its rows from one position to another, both included."""
        start, end, conditions = self.starts[first], self.starts[last], []
        for stretch in self.stretches:
            if stretch.first <= end and stretch.last >= start:
                times = (
                    f"window_start BETWEEN {literal(max(stretch.first, start))} AND {literal(min(stretch.last, end))}"
                )
                versions = f" AND model_version IN {literals(stretch.versions)}" if stretch.versions else ""
                conditions.append(f"({times}{versions})")
        return f"({' OR '.join(conditions)})"

    def narrowed(self, name: str, stretches: list[Stretch], budget_share: float = 1.0) -> "Lane":
        windows = [
            [part for part in window if stretch.versions is None or part.model_version in stretch.versions]
            for stretch in stretches
            for window in self.windows[self.position(stretch.first) : bisect_right(self.starts, stretch.last)]
        ]
        return Lane(name, stretches, [window for window in windows if window], budget_share)


def n_rows(window: Sequence[VersionWindow]) -> int:
    return sum(part.n_rows for part in window)


def main_lane(tables: MonitorTables, table: str = "window_totals") -> Lane:
    """`table` is `windows` in the published file."""
    windows: dict[datetime, list[VersionWindow]] = {}
    for part in tables.read(VersionWindow, table, "WHERE n_rows > 0 ORDER BY window_start, n_rows DESC, model_version"):
        windows.setdefault(part.window_start, []).append(part)
    return Lane(MAIN_LANE, [Stretch(datetime.min, datetime.max)], list(windows.values()))


def version_lanes(main: Lane) -> Iterator[Lane]:
    """One for each stretch of time in which a version served beside others."""
    for version, shared in _shared_positions(main).items():
        first = shared[0]
        for last, following in zip(shared, [*shared[1:], None], strict=True):
            if following is None or _is_long_pause(main, last, following):
                stretch = Stretch(main.starts[first], main.starts[last], (version,))
                share = _VERSIONS_BUDGET / len(main.windows[first])
                yield main.narrowed(f"{stretch.first:%Y-%m-%d %H} version {version}", [stretch], share)
                first = following or 0


def canary_series(main: Lane, lanes: Sequence[Lane]) -> list[list[Lane]]:
    """The lanes of new versions that follow one another beside the same larger one, where there are several."""
    born = {part.model_version: k for k, window in reversed(list(enumerate(main.windows))) for part in window}
    found: list[list[Lane]] = []
    for lane in sorted(lanes, key=lambda lane: lane.starts[0]):
        (version,), first = lane.last_positions, main.position(lane.starts[0])
        leader = main.windows[first][0].model_version
        if born[version] != first or leader == version:
            continue
        for series in found:
            last = main.position(series[-1].starts[-1])
            has_same_leader = main.windows[last][0].model_version == leader not in series[-1].last_positions
            if has_same_leader and last <= first and not _is_long_pause(main, last, first):
                series.append(lane)
                break
        else:
            found.append([lane])
    return [series for series in found if len(series) > 1]


def series_lane(main: Lane, series: Sequence[Lane]) -> Lane:
    versions = tuple(version for lane in series for version in lane.last_positions)
    stretch = Stretch(series[0].starts[0], series[-1].starts[-1], versions)
    return main.narrowed(f"{series[0].name} and its successors", [stretch], series[0].budget_share)


def _shared_positions(main: Lane) -> Mapping[str, list[int]]:
    shared: dict[str, list[int]] = {}
    for position, window in enumerate(main.windows):
        if len(window) > 1:
            for part in window:
                shared.setdefault(part.model_version, []).append(position)
    return shared


def _is_long_pause(main: Lane, last: int, following: int) -> bool:
    return following - last > _LONGEST_PAUSE_WINDOWS and main.starts[following] - main.starts[last] > _LONGEST_PAUSE
