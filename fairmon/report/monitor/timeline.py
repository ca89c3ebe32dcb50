"""A period cut into steps, with only the figures that may travel beside the whole period's."""

from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple, get_args

import numpy as np

from fairmon.auditing.disclosure.policy import Disclosure, Layer, disclose_over_time
from fairmon.auditing.pooling.periods import Period, Pooled, pool_windows
from fairmon.config.monitor import Window
from fairmon.metrics.arrays import Floats, Ints
from fairmon.report.monitor.period import ReportedPeriod

ROWS = "rows"  # asked for like a check
_MOST_STEPS, _FEWEST_STEPS, _MOST_POINTS = 100, 12, 5000
# Small groups are pooled over at most this many longer steps, each of at least two short ones.
_MOST_LONG_STEPS = 6
# If covering for them breaks more of the other lines than this allows, every step is made longer.
_LEAST_SHOWN = 0.92


class Point(NamedTuple):
    step: int
    start: datetime
    end: datetime
    version: str
    value: float
    low: float
    high: float
    status: str


@dataclass(frozen=True)
class _StepFigures:
    """Figures at one length of step. Each array in `figures` has a row for each group of each period."""

    periods: list[tuple[int, datetime, datetime, str]]
    rows_of: dict[str, list[tuple[int, int]]]  # for each group's name: its periods, and its row in each
    figures: dict[str, list[tuple[float, float, float, str]]]

    def points(self, check: str, group: str) -> list[Point]:
        found = (Point(*self.periods[p], *self.figures[check][row]) for p, row in self.rows_of.get(group, ()))
        return sorted((point for point in found if point.status), key=lambda point: point.start)


class Timeline:
    def __init__(self, reported: ReportedPeriod, charted: Collection[str]) -> None:
        """Of the crossings, only those in `charted` get figures. Each one costs the disclosure policy much time."""
        self._reported, self._charted = reported, list(charted)
        for step, edges in _steps(reported):
            self.step, self._edges = step, edges
            if self._read() >= _LEAST_SHOWN:
                break

    def _read(self) -> float:
        """Gives the share of single attributes' points that are shown, of those with enough people of their own."""
        reported, monitor = self._reported, self._reported.monitor
        fine = pool_windows(reported.tables, monitor, start=reported.start, end=reported.end, by=self.step)
        assert fine
        fine = reported.as_stored(fine)
        long_edges = self._long_edges(fine)
        pools = (pool_windows(reported.tables, monitor, start=a, end=b) for a, b in pairwise(long_edges))
        longer = [reported.as_stored(found) for found in pools if found]
        layers = [
            Layer(each.measured, each.judgement, _holders(each, fine)) for each in (reported.pooled, *longer, fine)
        ]
        # The reserve check may have run in some steps, and not over the whole period.
        self.checks = {name: found for layer in layers for name, found in layer.judgement.checks.items()}
        every = (layer.measured.groups for layer in layers)
        among = [(groups.depth < 2) | np.isin(groups.names, self._charted) for groups in every]
        # A class may have no check, and its rows are still drawn.
        names = list(self.checks) or ["selection_rate"]
        *shown_long, shown = disclose_over_time(
            layers, reported.view.shown, names, people_return=monitor.person is not None, among=among
        )
        self._short = self._figures([(fine, shown)], self._edges)
        self._long = self._figures(list(zip(longer, shown_long, strict=True)), long_edges)
        single = fine.measured.groups.depth == 1
        large = single & (fine.measured.means["selection_rate"].people >= monitor.min_cell)
        return float(shown.metric("selection_rate")[large].mean()) if large.any() else 0

    def __len__(self) -> int:
        return len(self._edges) - 1

    def points(self, check: str, group: str) -> list[Point]:
        """One for each step and model version in which the group has rows. A withheld figure is NaN."""
        return self._short.points(check, group)

    def drawable(self, check: str, group: str) -> tuple[list[Point], bool]:
        """The points, or those of longer steps if most would be withheld; and whether they are the longer ones."""
        short, long = self.points(check, group), self._long.points(check, group)
        share_short, share_long = (np.mean([p.value == p.value for p in found] or [False]) for found in (short, long))
        return (long, True) if share_short < 0.6 * share_long else (short, False)

    def _long_edges(self, fine: Pooled) -> list[datetime]:
        reported = self._reported
        people = np.array([fine.measured.means[name].people for name in ("selection_rate", "tpr", "fpr")])
        if fine.judgement.controls:
            people = np.vstack([people, fine.judgement.controls.unmatched_people])
        count = min(_MOST_LONG_STEPS, len(self) // 2)
        if count < 2 or not ((people > 0) & (people < reported.monitor.min_cell)).any():
            return []
        return [self._edges[k * len(self) // count] for k in range(count + 1)]

    def _figures(self, pools: Sequence[tuple[Pooled, Disclosure]], edges: list[datetime]) -> _StepFigures:
        found = _StepFigures([], {}, {check: [] for check in (ROWS, *self.checks)})
        for pooled, shown in pools:
            safe, groups = shown.redact(pooled.judgement), pooled.judgement.groups
            for g, (name, part) in enumerate(zip(groups.names, groups.part.tolist(), strict=True)):
                found.rows_of.setdefault(name, []).append((len(found.periods) + part, len(found.figures[ROWS]) + g))
            found.periods.extend(self._placed(period, edges) for period in pooled.periods)
            n_rows = np.where(shown.metric("selection_rate"), pooled.measured.n_rows, np.nan)
            found.figures[ROWS].extend((n, np.nan, np.nan, ROWS) for n in n_rows.tolist())
            for check in self.checks:
                values: Floats = np.full((3, len(groups)), np.nan)
                status = np.full(len(groups), "", object)
                if verdicts := safe.checks.get(check):
                    values[:, verdicts.group] = verdicts.observed, verdicts.low, verdicts.high
                    status[verdicts.group] = verdicts.status
                found.figures[check].extend(zip(*values.tolist(), status.tolist(), strict=True))
        return found

    def _placed(self, period: Period, edges: list[datetime]) -> tuple[int, datetime, datetime, str]:
        """A version that starts or stops within a step has only its share of it."""
        step = bisect_right(edges, period.first_window) - 1
        start, end = edges[step], edges[step + 1]
        if len(self._reported.view.versions) > 1:
            windows = self._reported.window_edges
            start, end = period.first_window, windows[bisect_right(windows, period.last_window)]
        return step, start, end, period.model_version


def _steps(reported: ReportedPeriod) -> Iterator[tuple[Window, list[datetime]]]:
    """Lengths of step with their edges: the shortest that gives few enough points, then longer ones that give some."""
    most = np.clip(_MOST_POINTS // len(set(reported.view.groups.names)), _FEWEST_STEPS, _MOST_STEPS)
    lengths: tuple[Window, ...] = get_args(Window)
    is_first = True
    for step in lengths[lengths.index(reported.monitor.window) :]:
        ((starts,),) = reported.tables.tuples(
            f"SELECT list(start ORDER BY start) FROM (SELECT min(window_start) AS start FROM own(windows) "
            f"WHERE {reported.inside} GROUP BY date_trunc('{step}', window_start))",
        )
        if (len(starts) <= most or step == lengths[-1]) and (is_first or len(starts) >= _FEWEST_STEPS):
            is_first = False
            yield step, [*starts, reported.end]


def _holders(pooled: Pooled, fine: Pooled) -> Ints:
    """For each of the fine periods, the one in `pooled` that holds it, or -1."""
    if pooled is fine:
        return np.arange(len(fine.periods))
    part_of = {period.model_version: k for k, period in enumerate(pooled.periods)}
    first, last = min(p.first_window for p in pooled.periods), max(p.last_window for p in pooled.periods)
    return np.array([part_of[p.model_version] if first <= p.first_window <= last else -1 for p in fine.periods])
