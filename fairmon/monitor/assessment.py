"""How a monitor stands after a run: its recent verdicts, and what it cannot see. The run works them out, once."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import numpy as np

from fairmon.auditing.pooling.periods import pool_windows
from fairmon.auditing.verdicts.ranking import worst_first
from fairmon.auditing.verdicts.tables import check_columns
from fairmon.config import Monitor
from fairmon.config.checks import CHECKS
from fairmon.incidents.power import Detectable, smallest_detectable
from fairmon.monitor.blind_spots import BlindSpot, ended_log, find_blind_spots, late_rows
from fairmon.monitor.recent_verdict import RecentVerdict
from fairmon.store.tables import MonitorTables

if TYPE_CHECKING:
    from fairmon.store.private import Store

_RECENT_DAYS, _FEWEST_WINDOWS = 30, 3


@dataclass(frozen=True)
class Assessment:
    verdicts: list[RecentVerdict] = field(default_factory=list)
    detectable: list[Detectable] = field(default_factory=list)
    blind_spots: list[BlindSpot] = field(default_factory=list)


def store_assessment(store: "Store", monitor: Monitor, now: datetime) -> None:
    found = _assess(store, monitor, now)
    for table in ("recent_verdicts", "detectable_drifts", "blind_spots"):
        store.clear(table)
    store.write("recent_verdicts", found.verdicts)
    store.write("detectable_drifts", found.detectable)
    store.write("blind_spots", [*found.blind_spots, *ended_log(store, monitor), *late_rows(store)])


def read_assessment(tables: MonitorTables, monitor: Monitor, now: datetime) -> Assessment:
    """The stored one. A monitor that last ran under the first release has none, and is assessed now."""
    if not (verdicts := tables.read(RecentVerdict, "recent_verdicts")):
        return _assess(tables, monitor, now)
    return Assessment(verdicts, tables.read(Detectable, "detectable_drifts"), tables.read(BlindSpot, "blind_spots"))


def newest_windows(tables: MonitorTables) -> tuple[datetime | None, datetime | None]:
    """The newest that has rows, and the newest whose labels are in."""
    ((newest, mature),) = tables.tuples(
        "SELECT max(window_start), max(window_start) FILTER (mature) FROM own(windows) WHERE n_rows > 0"
    )
    return newest, mature


def _assess(tables: MonitorTables, monitor: Monitor, now: datetime) -> Assessment:
    """Over the last month. For checks that need labels, that is the last month whose labels are in."""
    newest, mature = newest_windows(tables)
    if newest is None:
        return Assessment()
    verdicts = _pooled_verdicts(tables, monitor, newest)
    if mature and mature != newest:
        labelled = [v for v in _pooled_verdicts(tables, monitor, mature) if CHECKS[v.check_name].needs_labels]
        verdicts = labelled + [v for v in verdicts if not CHECKS[v.check_name].needs_labels]
    detectable = smallest_detectable(tables, monitor)
    return Assessment(verdicts, detectable, find_blind_spots(tables, monitor, verdicts, detectable, now))


def _pooled_verdicts(tables: MonitorTables, monitor: Monitor, last: datetime) -> list[RecentVerdict]:
    n_windows = max(round(_RECENT_DAYS / monitor.window_days), _FEWEST_WINDOWS)
    start = last - timedelta(days=(n_windows - 0.5) * monitor.window_days)
    pooled = pool_windows(tables, monitor, start=start, end=last + timedelta(seconds=1))
    if pooled is None:
        return []
    groups, checks = pooled.judgement.groups, pooled.judgement.checks.values()
    columns = {name: values.tolist() for name, values in check_columns(pooled.judgement).items() if name != "reference"}
    columns["cause"] = [str(cause) for verdicts in checks for cause in verdicts.cause]
    columns["group_rank"] = [rank for verdicts in checks for rank in np.argsort(worst_first(groups, verdicts)).tolist()]
    found = []
    for values in zip(*columns.values(), strict=True):
        row: dict[str, Any] = {name: None if v != v else v for name, v in zip(columns, values, strict=True)}
        group = row.pop("group")
        row["attributes"], row["group_values"] = groups.keys[group]
        found.append(RecentVerdict(**pooled.periods[groups.part[group]]._asdict(), **row))
    return found
