"""The smallest drift that each group's volume could reveal in a month. This module loads no pandas."""

import json
from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np

from fairmon.auditing.pooling.sums import summed_lists
from fairmon.config import Monitor
from fairmon.database import Connection, records
from fairmon.incidents.drift.block import Block, Layout
from fairmon.incidents.drift.cusum import Contrast, tilts
from fairmon.incidents.drift.parity import Parity
from fairmon.incidents.drift.shift import Shift
from fairmon.incidents.drift.signal import Signal, ratio
from fairmon.incidents.drift.watchers import signals_of
from fairmon.metrics.arrays import Floats
from fairmon.metrics.groups import Groups, group_name
from fairmon.sql import literal, literals, query

_MONTH = timedelta(days=30)
_COLUMNS = ("state_rows", "state_weight", "state_squares", "bin_weight", "bin_positive", "bin_score")
# A CUSUM gains about this much from starting afresh whenever its evidence runs out.
_HEAD_START = 0.6


@dataclass(frozen=True)
class Detectable:
    """What one check can see in one group of the newest model version."""

    check_name: str
    attributes: list[str]
    group_values: list[str | None]
    rows_per_month: float
    n_people: int  # behind these figures
    # The true ECCE, gap or ratio that opens an incident within a month, half of the time. None if no drift would.
    smallest: float | None
    is_ratio: bool
    tolerance: float

    @property
    def group(self) -> str:
        return group_name(self.attributes, self.group_values)


def smallest_detectable(published: Connection, name: str, monitor: Monitor) -> list[Detectable]:
    """One entry for each check and group, in the order of the checks and then of the groups.

    Volumes are those of the last four weeks with rows, or with labels for the checks that need them. With windows
    longer than a month, one window stands for the month.
    """
    found: dict[str, list[Detectable]] = {}
    for needs_labels in (True, False):
        if recent := _Recent.read(published, name, monitor, needs_labels):
            for signal in signals_of(monitor, recent.layout.groups):
                if signal.needs_labels == needs_labels and not isinstance(signal, Shift):
                    found[signal.check] = recent.detectable(signal)
    return [entry for check in monitor.tolerances for entry in found.get(check, [])]


@dataclass(frozen=True)
class _Recent:
    monitor: Monitor
    layout: Layout
    window: Block  # the average one, as if it had always been so
    n_windows: float
    people: Floats

    @classmethod
    def read(cls, published: Connection, name: str, monitor: Monitor, needs_labels: bool) -> "_Recent | None":
        sums = summed_lists(_COLUMNS)
        # Tiny cells can be mature in windows whose other labels are still to come.
        settled = (
            f"SELECT window_start FROM group_totals WHERE monitor = {literal(name)} AND attributes = [] "
            "AND mature AND list_sum(state_rows[1:4]) > 0"
        )
        usable = f"window_start IN ({settled})" if needs_labels else "true"
        attributes = literals(monitor.groups)
        fragments = {"monitor": literal(name), "attributes": attributes, "usable": usable, "list_sums": sums}
        rows = records(published, query("recent_cells", **fragments))
        if not rows:
            return None
        rows.sort(key=lambda row: json.dumps(row["group_values"]))
        span = max(row["last_window"] for row in rows) - min(row["first_window"] for row in rows)
        n_windows = round(span / monitor.window_length) + 1
        columns = {
            column: np.array([row[column] for row in rows], float).reshape(len(rows), 1, -1) / n_windows
            for column in (*_COLUMNS, "residual_squares")
        }
        metrics = {metric for row in rows for metric in row["inflation"] or {}}
        inflation = {m: np.array([(row["inflation"] or {}).get(m, 1.0) for row in rows]) for m in metrics}
        layout = Layout(Groups.named(monitor.groups, monitor.families, [row["group_values"] for row in rows]))
        tolerance, mature = np.array([rows[0]["tolerance"]]), np.ones((len(layout), 1), bool)
        window = Block(10**9, np.zeros(1), tolerance, mature, columns, inflation)
        return cls(monitor, layout, window, n_windows, layout.total(np.array([row["n_people"] for row in rows], float)))

    def detectable(self, signal: Signal) -> list[Detectable]:
        groups, per_month = self.layout.groups, _MONTH / self.monitor.window_length
        now = self.layout.total(signal.features(self.window))
        memory = np.tile(now * signal.windows_remembered(self.window)[0], (1, 2, 1))
        contrast = signal.contrast(now, memory, self.window)
        gap = _beyond_tolerance(contrast, signal, memory[:, 1:, 0], max(per_month, 1))
        tolerance = self.monitor.tolerances[signal.check]
        tolerance = float(self.window.tolerance[0]) if tolerance is None else tolerance
        is_ratio = isinstance(signal, Parity) and signal.is_ratio
        if isinstance(signal, Parity):
            smallest = signal.figure_at(gap, now, memory)
        else:
            # For a shift in either direction, over all scores.
            smallest = tolerance + gap[:, [0, len(signal.tiers) // 2]].max(axis=1)
            smallest[smallest > 1] = np.nan
        rows = self.layout.total(self.window.columns["state_rows"]).sum(axis=(1, 2)) * per_month
        template = Detectable(signal.check, [], [], 0, 0, None, is_ratio, tolerance)
        skips_everyone = isinstance(signal, Parity) or signal.is_relative
        return [
            replace(
                template,
                attributes=attributes,
                group_values=values,
                rows_per_month=float(rows[g]),
                n_people=int(self.people[g]),
                smallest=float(smallest[g]) if np.isfinite(smallest[g]) else None,
            )
            for g, (attributes, values) in enumerate(groups.keys)
            if attributes or not skips_everyone
        ]


def _beyond_tolerance(contrast: Contrast, signal: Signal, volume: Floats, n_windows: float) -> Floats:
    """Group x stream: the gap beyond the tolerance at which some CUSUM's mean path meets its threshold in time."""
    needed = signal.thresholds(contrast, volume)[0][:, signal.tiers].swapaxes(1, 2) - _HEAD_START * (n_windows > 1)
    variance, exposure = contrast.variance[:, 0], contrast.exposure[:, 0]
    tilt = tilts(signal.sizes[:, None, None], contrast.usual_variance[:, 0])
    excess = (needed / (n_windows * tilt) + variance * tilt / 2).min(axis=0)
    return np.where(exposure > 0, ratio(excess, exposure), np.inf)
