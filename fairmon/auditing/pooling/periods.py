"""Add up stored totals over windows, and judge the sums as an audit would judge the rows."""

import json
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairmon.auditing.estimated_groups import with_estimation
from fairmon.auditing.pooling.amounts import stored_scale, stored_tolerances
from fairmon.auditing.pooling.binning import hidden_ecce
from fairmon.auditing.pooling.estimated import estimated_from
from fairmon.auditing.pooling.pairs import over_all_windows, pairs_of_periods
from fairmon.auditing.pooling.reading import ReturningPeople, StoredTotals, all_lists, between, read_totals
from fairmon.auditing.pooling.totals import GroupTotals, measurement_from
from fairmon.auditing.verdicts.error_rates import ALPHA
from fairmon.auditing.verdicts.judge import default_tolerances, judge
from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.config.monitor import Monitor, Window
from fairmon.errors import InputError
from fairmon.metrics.amounts.measurement import from_amount_sums
from fairmon.metrics.arrays import Bools, Floats, Ints
from fairmon.metrics.controls.sums import Adjusted
from fairmon.metrics.groups import Groups
from fairmon.metrics.kernel import Measurement
from fairmon.sql import literal
from fairmon.store.held_windows import HELD_WINDOWS
from fairmon.store.tables import MonitorTables

# A model version with a small share of the traffic can miss some hours, or the start of a day.
_SILENCE_OF_RETIRED = timedelta(days=2)


class Period(NamedTuple):
    model_version: str
    first_window: datetime
    last_window: datetime
    n_windows: int  # those with rows


@dataclass(frozen=True)
class Pooled:
    """`judgement.groups.part` numbers the periods.

    Labels count only from windows in which the group is mature. Over several windows, ECCE is taken at the edges of
    the score bins, and its interval allows for what they hide. AUC, KCE and MSCE do not add up, and are undefined.
    """

    periods: list[Period]
    measured: Measurement
    judgement: Judgement


def pool_windows(
    tables: MonitorTables,
    monitor: Monitor,
    *,
    start: datetime | None = None,
    end: datetime | None = None,
    by: Window | None = None,
) -> Pooled | None:
    """The windows that start from `start` and before `end`, or None if they have no rows.

    Each model version is a period of its own, and with `by`, so is each week, month and so on.
    """
    stored = read_totals(tables, between(start, end), by=by, lists=all_lists(monitor))
    return Summed.of(tables, monitor, stored).judged() if len(stored) else None


@dataclass(frozen=True)
class Summed:
    """Stored totals, placed among periods and groups."""

    tables: MonitorTables
    monitor: Monitor
    stored: StoredTotals
    groups: Groups
    group: Ints  # of each entry
    versions: list[str]  # of each period
    returning: ReturningPeople
    retired: Collection[str]

    @classmethod
    def of(cls, tables: MonitorTables, monitor: Monitor, stored: StoredTotals) -> "Summed":
        versions, part = _parts(stored)
        groups, group = _groups(stored, part, monitor)
        cells = [(versions[groups.part[g]], tuple(groups.keys[g][1])) for g in groups.cells]
        returning = ReturningPeople.read(tables, cells)
        return cls(tables, monitor, stored, groups, group, versions, returning, retired_versions(tables, monitor))

    def since(self, start: np.datetime64) -> "Summed":
        """The same periods and groups, though some may now have no rows."""
        kept = self.stored.first_window >= start
        return replace(self, stored=self.stored.only(kept), group=self.group[kept])

    @cached_property
    def periods(self) -> list[Period]:
        stored, part, size = self.stored, self.groups.part[self.group], len(self.versions)
        first, last = np.full(size, stored.last_window.max()), np.full(size, stored.first_window.min())
        np.minimum.at(first, part, stored.first_window)
        np.maximum.at(last, part, stored.last_window)
        n_windows = np.bincount(part, stored.n_windows * self.groups.is_everyone[self.group], size).astype(np.int64)
        return list(map(Period, self.versions, first.tolist(), last.tolist(), n_windows.tolist()))

    @cached_property
    def _mature(self) -> GroupTotals:
        mature = self.stored.mature
        return self.stored.totals.map(lambda values: values[mature]).summed(self.group[mature], len(self.groups))

    @cached_property
    def measured(self) -> Measurement:
        """With ECCE at the edges of the score bins."""
        groups, returning = self.groups, self.returning
        everything = self._mature if self.stored.mature.all() else self.stored.totals.summed(self.group, len(groups))
        if self.monitor.estimated:
            return estimated_from(groups, everything, self._mature, returning, self.monitor)
        cell_rows = everything.n_rows[groups.cells]
        people = np.maximum(returning.fewest_people(groups, cell_rows), everything.n_people).astype(np.int64)
        inflation, probabilities = returning.inflation_of(groups, cell_rows), self.monitor.has_probabilities
        measured = measurement_from(groups, everything, self._mature, inflation, people, probabilities=probabilities)
        if self.monitor.is_regression and (scale := stored_scale(self.tables)):
            sums = everything.amounts.with_labels_of(self._mature.amounts)
            parts = groups, measured.means, measured.totals, measured.rejected
            measured = from_amount_sums(*parts, sums, scale, inflation)
        if not self.monitor.controls:
            return measured
        pairs = pairs_of_periods(self.tables, len(self.monitor.controls), groups, self.periods)
        return replace(measured, adjusted=Adjusted(over_all_windows(pairs, measured.means["selection_rate"])))

    @cached_property
    def tolerances(self) -> Floats:
        """Of calibration, for each period."""
        if self.monitor.is_regression and self.monitor.tolerances.get("calibration") is None:
            return stored_tolerances(self.tables, (period.last_window for period in self.periods))
        return default_tolerances(self.measured, self.monitor)

    def judged(
        self, tolerance: Floats | None = None, only: Collection[str] | None = None, risk: float = ALPHA
    ) -> Pooled:
        calibration, exact = self.measured.calibration, self._exact_ecce()
        is_exact = ~np.isnan(exact + calibration.curves.ecce) & ~self.measured.is_estimated
        curves = replace(calibration.curves, ecce=np.where(is_exact, exact, calibration.curves.ecce))
        measured = replace(self.measured, calibration=replace(calibration, curves=curves))
        hidden = hidden_ecce(self._mature, calibration.residual.inflation, probabilities=not self.monitor.raw_score)
        judgement = judge(
            measured,
            self.monitor,
            self.tolerances if tolerance is None else tolerance,
            labels_complete=np.bincount(self.groups.part[self.group], self.stored.mature, len(self.versions)) > 0,
            held=self._held(),
            immature_advice="No window in this period has all its labels yet.",
            only=only,
            risk=risk,
            hidden_ecce=np.where(is_exact, 0, hidden),
        )
        retired = frozenset(part for part, version in enumerate(self.versions) if version in self.retired)
        return Pooled(self.periods, measured, replace(with_estimation(judgement, measured), retired_parts=retired))

    def _held(self) -> Bools | None:
        """For each period: whether its model version has rows in a window that the suite holds."""
        if not self.monitor.suite:
            return None
        is_held = f"n_rows > 0 AND window_start IN ({HELD_WINDOWS})"
        held = self.tables.tuples(f"SELECT model_version, window_start FROM own(windows) WHERE {is_held}")
        return np.array(
            [
                any(version == p.model_version and p.first_window <= start <= p.last_window for version, start in held)
                for p in self.periods
            ]
        )

    def _exact_ecce(self) -> Floats:
        """The stored figure, for the groups of periods that are one window."""
        groups, exact = self.groups, np.full(len(self.groups), np.nan)
        part_of = {(p.model_version, p.first_window): k for k, p in enumerate(self.periods) if p.n_windows == 1}
        if not part_of:
            return exact
        figures = (
            "observed FROM own(check_results) WHERE check_name = 'predictive_parity'"
            if self.monitor.raw_score
            else "value FROM own(group_metrics) WHERE metric = 'ecce'"
        )
        starts = ", ".join(map(literal, sorted({start for _, start in part_of})))
        sql = f"SELECT model_version, window_start, attributes, group_values, {figures} AND window_start IN ({starts})"
        place = {(p, *k[0], *k[1]): g for g, (p, k) in enumerate(zip(groups.part.tolist(), groups.keys, strict=True))}
        for version, start, attributes, values, ecce in self.tables.tuples(sql):
            if ecce is not None and (g := place.get((part_of.get((version, start)), *attributes, *values))) is not None:
                exact[g] = ecce
        return exact


def retired_versions(tables: MonitorTables, monitor: Monitor) -> set[str]:
    """Those that have had no rows for a while, though others have."""
    last = dict(
        tables.tuples("SELECT model_version, max(window_start) FROM own(windows) WHERE n_rows > 0 GROUP BY ALL")
    )
    newest, silence = max(last.values(), default=datetime.max), max(0.9 * monitor.window_length, _SILENCE_OF_RETIRED)
    return {version for version, seen in last.items() if newest - seen >= silence}


def _parts(stored: StoredTotals) -> tuple[list[str], Ints]:
    """The version of each period, in order of version and time, and the period that each entry belongs to."""
    version_rank = np.argsort(np.argsort(np.array(stored.versions, object)))[stored.version]
    times, time_rank = np.unique(stored.period, return_inverse=True)
    _, example, part = np.unique(version_rank * len(times) + time_rank, return_index=True, return_inverse=True)
    return [stored.versions[k] for k in stored.version[example]], part


def _groups(stored: StoredTotals, part: Ints, monitor: Monitor) -> tuple[Groups, Ints]:
    """The groups, and the one that each entry belongs to."""
    if {names for names, _ in stored.keys} != {tuple(monitor.key_attributes[k] for k in f) for f in monitor.families}:
        raise InputError("The monitor's groups have changed since its tables were published. Run `fairmon run`.")
    entries = [(period, stored.keys[k]) for period, k in zip(part.tolist(), stored.key.tolist(), strict=True)]
    cells = sorted(
        {(period, values) for period, (names, values) in entries if names == monitor.key_attributes}, key=json.dumps
    )
    groups = Groups.named(
        monitor.key_attributes, monitor.families, [values for _, values in cells], [p for p, _ in cells]
    )
    place = {(int(groups.part[g]), (tuple(names), tuple(values))): g for g, (names, values) in enumerate(groups.keys)}
    return groups, np.array([place[entry] for entry in entries])
