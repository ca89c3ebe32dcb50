"""Add up stored totals over windows, and judge the sums as an audit would judge the rows."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np

from fairmon.auditing.pooling.reading import ReturningPeople, StoredTotals, between, read_totals
from fairmon.auditing.pooling.totals import measurement_from
from fairmon.auditing.verdicts.judge import judge
from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.config.monitor import Monitor, Window
from fairmon.errors import InputError
from fairmon.metrics.arrays import Ints
from fairmon.metrics.groups import Groups
from fairmon.metrics.kernel import Measurement
from fairmon.store.tables import MonitorTables


class Period(NamedTuple):
    model_version: str
    first_window: datetime
    last_window: datetime


@dataclass(frozen=True)
class Pooled:
    """`judgement.groups.part` numbers the periods.

    Labels count only from windows in which the group is mature. ECCE is taken at the edges of the score bins, so it
    is a lower bound. AUC, KCE and MSCE do not add up, and are undefined.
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
    stored = read_totals(tables, between(start, end), by=by)
    if not len(stored):
        return None
    periods, part = _periods(stored)
    groups, group = _groups(stored, part, monitor)
    everything = stored.totals.summed(group, len(groups))
    mature = stored.totals.map(lambda values: values[stored.mature]).summed(group[stored.mature], len(groups))

    cells = [(periods[groups.part[g]].model_version, tuple(groups.keys[g][1])) for g in groups.cells]
    returning, cell_rows = ReturningPeople.read(tables, cells), everything.n_rows[groups.cells]
    people = np.maximum(returning.fewest_people(groups, cell_rows), everything.n_people).astype(np.int64)
    inflation = returning.inflation_of(groups, cell_rows)
    measured = measurement_from(groups, everything, mature, inflation, people, probabilities=not monitor.raw_score)
    advice = "No window in this period has all its labels yet."
    judgement = judge(measured, monitor, labels_complete=np.bincount(part, stored.mature) > 0, immature_advice=advice)
    return Pooled(periods, measured, judgement)


def _periods(stored: StoredTotals) -> tuple[list[Period], Ints]:
    """The periods in order of version and time, and the one that each entry belongs to."""
    version_rank = np.argsort(np.argsort(np.array(stored.versions, object)))[stored.version]
    times, time_rank = np.unique(stored.period, return_inverse=True)
    _, example, part = np.unique(version_rank * len(times) + time_rank, return_index=True, return_inverse=True)
    first, last = stored.first_window[example], stored.last_window[example]
    np.minimum.at(first, part, stored.first_window)
    np.maximum.at(last, part, stored.last_window)
    versions = [stored.versions[k] for k in stored.version[example]]
    return list(map(Period, versions, first.tolist(), last.tolist())), part


def _groups(stored: StoredTotals, part: Ints, monitor: Monitor) -> tuple[Groups, Ints]:
    """The groups, and the one that each entry belongs to."""
    if {names for names, _ in stored.keys} != {tuple(monitor.groups[k] for k in f) for f in monitor.families}:
        raise InputError("The monitor's groups have changed since its tables were published. Run `fairmon run`.")
    entries = [(period, stored.keys[k]) for period, k in zip(part.tolist(), stored.key.tolist(), strict=True)]
    cells = sorted({(period, values) for period, (names, values) in entries if names == monitor.groups}, key=json.dumps)
    groups = Groups.named(monitor.groups, monitor.families, [values for _, values in cells], [p for p, _ in cells])
    place = {(int(groups.part[g]), (tuple(names), tuple(values))): g for g, (names, values) in enumerate(groups.keys)}
    return groups, np.array([place[entry] for entry in entries])
