"""The smallest drift that each group's volume could reveal in a month. This module loads no pandas."""

from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np

from fairmon.auditing.pooling.reading import all_lists, read_totals
from fairmon.config import Monitor
from fairmon.config.checks import CHECKS
from fairmon.incidents.drift.block import Membership, WindowBlock
from fairmon.incidents.drift.calibration import ALL_SCORES
from fairmon.incidents.drift.cusum import WindowStatistics, tilts
from fairmon.incidents.drift.parity import ParitySignal
from fairmon.incidents.drift.signal import Signal, ratio
from fairmon.incidents.drift.thresholds import RANGES
from fairmon.incidents.drift.watchers import signals_of
from fairmon.incidents.history import History, Population, stored_cells
from fairmon.incidents.versions.lanes import Lane, Stretch, main_lane
from fairmon.metrics.arrays import Floats
from fairmon.metrics.groups import group_name
from fairmon.sql import literal
from fairmon.store.tables import MonitorTables

_MONTH, _RECENT = timedelta(days=30), timedelta(days=28)
_LONG_HISTORY = 10**9  # in windows
_LISTS = ("state_rows", "state_weight", "state_squares", "bin_weight", "bin_positive", "bin_score")
# A CUSUM gains about this much from starting afresh whenever its evidence runs out.
_HEAD_START = 0.6


@dataclass(frozen=True)
class Detectable:
    """What one check can see in one group."""

    check_name: str
    attributes: list[str]
    group_values: list[str | None]
    rows_per_month: float
    n_people: int  # behind these figures
    # The true ECCE, gap or ratio that opens an incident within a month, half of the time. None if no drift would.
    smallest: float | None
    is_ratio: bool
    tolerance: float
    class_name: str | None = None

    @property
    def group(self) -> str:
        return group_name(self.attributes, self.group_values)


def smallest_detectable(tables: MonitorTables, monitor: Monitor) -> list[Detectable]:
    """One entry for each check and group, in the order of the checks and then of the groups.

    Volumes are those of the last four weeks with rows, or with labels for the checks that need them. With windows
    longer than a month, one window stands for the month.
    """
    lane = main_lane(tables, "windows" if tables.class_name is None else "window_totals")
    found: dict[str, list[Detectable]] = {}
    for needs_labels in (True, False):
        if recent := _UsualWindow.read(tables, monitor, lane, needs_labels):
            for signal in signals_of(monitor, recent.membership.groups):
                if signal.needs_labels == needs_labels and signal.kind != "shift":
                    found[signal.check] = recent.detectable(signal)
    return [entry for check in monitor.tolerances for entry in found.get(check, [])]


@dataclass(frozen=True)
class _UsualWindow:
    monitor: Monitor
    membership: Membership
    block: WindowBlock  # the average recent window, as if it had always been so
    people: Floats  # each group's

    @classmethod
    def read(cls, tables: MonitorTables, monitor: Monitor, lane: Lane, needs_labels: bool) -> "_UsualWindow | None":
        starts = lane.starts
        if needs_labels:
            # Tiny cells can be mature in windows whose other labels are still to come.
            everyone = read_totals(tables, "attributes = [] AND mature", lists=["state_rows"])
            starts = sorted(set(everyone.period[everyone.totals.n_labelled > 0].tolist()))
        if not starts:
            return None
        starts = [start for start in starts if start > starts[-1] - _RECENT]
        recent = lane.narrowed("recent", [Stretch(starts[0], starts[-1])])
        where = f"window_start IN ({', '.join(map(literal, starts))})"
        history = History(tables, monitor, recent, Population.of(stored_cells(tables, monitor, where), monitor))
        cells = history.groups.cells.tolist()
        lists = all_lists(monitor, _LISTS)
        pooled = history.pooled(cells, 0, len(recent.starts) - 1, lists, mature=False, where=where)
        n_windows = round((starts[-1] - starts[0]) / monitor.window_length) + 1
        rivals = history.rivals(f"{where} AND {recent.where(0, len(recent.starts) - 1)}")
        block = replace(
            pooled,
            first=_LONG_HISTORY,
            mature=np.ones((len(history.groups), 1), bool),
            totals=pooled.totals.map(lambda values: values / n_windows),
            rivals=None if rivals is None else rivals / n_windows,
        )
        return cls(monitor, history.membership, block, history.membership.total(pooled.totals.n_people).ravel())

    def detectable(self, signal: Signal) -> list[Detectable]:
        block, per_month = self.block, _MONTH / self.monitor.window_length
        now = self.membership.total(signal.features(block))
        running = np.tile(now * signal.effective_windows(block).item(), (1, 2, 1))
        statistics = signal.statistics(now, running, block)
        thresholds = signal.thresholds(statistics, running[:, 1:], block)
        gap = _beyond_tolerance(statistics, signal, thresholds, max(per_month, 1))
        tolerance = self.monitor.tolerances[signal.check]
        tolerance = block.tolerance.item() if tolerance is None else tolerance
        if isinstance(signal, ParitySignal):
            smallest = signal.figure_at(gap, now, running, block)
        else:
            # For a shift in either direction, over all scores.
            smallest = tolerance + gap[:, [ALL_SCORES, ALL_SCORES + len(RANGES)]].max(axis=1)
            smallest[(smallest > 1) & (not self.monitor.is_regression)] = np.nan
        rows = self.membership.total(block.totals.n_rows).ravel() * per_month
        skips_everyone = signal.kind == "parity" or signal.is_relative
        return [
            Detectable(
                check_name=signal.check,
                attributes=attributes,
                group_values=values,
                rows_per_month=float(rows[g]),
                n_people=int(self.people[g]),
                smallest=float(smallest[g]) if np.isfinite(smallest[g]) else None,
                is_ratio=CHECKS[signal.check].is_ratio,
                tolerance=tolerance,
                class_name=self.monitor.class_name,
            )
            for g, (attributes, values) in enumerate(self.membership.groups.keys)
            if not (skips_everyone and self.membership.groups.is_whole[g])
        ]


def _beyond_tolerance(statistics: WindowStatistics, signal: Signal, thresholds: Floats, n_windows: float) -> Floats:
    """Group x stream: the gap beyond the tolerance at which some CUSUM's mean path meets its threshold in time."""
    needed = thresholds.squeeze(axis=0)[:, signal.tiers].swapaxes(1, 2) - _HEAD_START * (n_windows > 1)
    window = statistics.take(np.s_[:, 0])
    variance, exposure = window.variance, window.exposure
    tilt = tilts(signal.sizes[:, None, None], window.usual_variance)
    excess = (needed / (n_windows * tilt) + variance * tilt / 2).min(axis=0)
    return np.where(exposure > 0, ratio(excess, exposure), np.inf)
