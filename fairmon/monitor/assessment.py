"""How a monitor stands after a run: its recent verdicts, and what it cannot see. The run works them out, once."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from fairmon.auditing.pooling.headline import Headline, headlines
from fairmon.auditing.verdicts.ranking import worst_first
from fairmon.auditing.verdicts.tables import check_columns
from fairmon.auditing.verdicts.verdict import Verdicts
from fairmon.config import Monitor
from fairmon.incidents.incident import stored_incidents
from fairmon.incidents.power import Detectable, smallest_detectable
from fairmon.monitor.blind_spots import BlindSpot, ended_log, find_blind_spots, late_rows, outgrown_scale
from fairmon.monitor.class_blind_spots import together
from fairmon.monitor.early_blind_spots import early_blind_spots
from fairmon.monitor.estimated_spots import estimated_blind_spots
from fairmon.monitor.inputs.blind_spots import input_blind_spots
from fairmon.monitor.programme import programme_blind_spots
from fairmon.monitor.recent_verdict import RecentVerdict
from fairmon.store.classes import for_each_class
from fairmon.store.tables import MonitorTables

if TYPE_CHECKING:
    from fairmon.store.private import Store


@dataclass(frozen=True)
class Assessment:
    verdicts: list[RecentVerdict] = field(default_factory=list)
    detectable: list[Detectable] = field(default_factory=list)
    blind_spots: list[BlindSpot] = field(default_factory=list)


def store_assessment(store: "Store", monitor: Monitor, now: datetime) -> None:
    of_each = for_each_class(store, monitor, lambda one: (one, _assess(store, one, now)))
    spots = {one.class_name: each.blind_spots for one, each in of_each if one.tolerances}
    found = Assessment(
        [verdict for _, each in of_each for verdict in each.verdicts],
        [drift for _, each in of_each for drift in each.detectable],
        together(spots) if monitor.is_multiclass else spots[None],
    )
    for table in ("recent_verdicts", "detectable_drifts", "blind_spots"):
        store.clear(table)
    store.write("recent_verdicts", found.verdicts)
    store.write("detectable_drifts", found.detectable)
    every = [*programme_blind_spots(store, monitor), *found.blind_spots, *ended_log(store, monitor), *late_rows(store)]
    every += [*outgrown_scale(store, monitor), *input_blind_spots(store, monitor), *early_blind_spots(store, monitor)]
    store.write("blind_spots", sorted(every, key=lambda spot: not spot.is_blinding))


def read_assessment(tables: MonitorTables, monitor: Monitor, now: datetime) -> Assessment:
    """The stored one. A monitor that last ran under the first release has none, and is assessed now."""
    if not (verdicts := tables.read(RecentVerdict, "recent_verdicts")) and not monitor.is_multiclass:
        return _assess(tables, monitor, now)
    return Assessment(verdicts, tables.read(Detectable, "detectable_drifts"), tables.read(BlindSpot, "blind_spots"))


def newest_windows(tables: MonitorTables) -> tuple[datetime | None, datetime | None]:
    """The newest that has rows, and the newest whose labels are in."""
    ((newest, mature),) = tables.tuples(
        "SELECT max(window_start), max(window_start) FILTER (mature) FROM own(windows) WHERE n_rows > 0"
    )
    return newest, mature


def _assess(tables: MonitorTables, monitor: Monitor, now: datetime) -> Assessment:
    newest, mature = newest_windows(tables)
    if newest is None or not monitor.tolerances:
        return Assessment()
    by_check: dict[str, list[Headline]] = {}
    incidents = sorted(stored_incidents(tables), key=lambda incident: incident.onset_window)
    onsets = {found.check_name: found.onset_window for found in incidents if found.resolved_window is None}
    for headline in headlines(tables, monitor, newest, mature, onsets):
        by_check.setdefault(headline.verdicts.check.name, []).append(headline)
    verdicts = [verdict for of_check in by_check.values() for verdict in _as_rows(of_check)]
    detectable = smallest_detectable(tables, monitor)
    spots = find_blind_spots(tables, monitor, verdicts, detectable, now)
    return Assessment(verdicts, detectable, [*estimated_blind_spots(tables, monitor, newest), *spots])


def _as_rows(of_check: list[Headline]) -> list[RecentVerdict]:
    """In the order of their groups."""
    groups = of_check[0].pooled.judgement.groups
    ranks = iter(np.argsort(worst_first(groups, Verdicts.joined(*(each.verdicts for each in of_check)))).tolist())
    found = {}
    for pooled, verdicts in of_check:
        judgement = replace(pooled.judgement, checks={verdicts.check.name: verdicts})
        columns = {name: values.tolist() for name, values in check_columns(judgement).items()}
        del columns["reference"], columns["obstacle"]
        columns["cause"] = [str(cause) for cause in verdicts.cause]
        for values in zip(*columns.values(), strict=True):
            row: dict[str, Any] = {name: None if v != v else v for name, v in zip(columns, values, strict=True)}
            group = row.pop("group")
            row["class_name"] = judgement.spec.class_name
            row["attributes"], row["group_values"] = groups.keys[group]
            row["estimated"] = bool(pooled.measured.is_estimated[group])
            found[group] = RecentVerdict(**pooled.periods[groups.part[group]]._asdict(), **row, group_rank=next(ranks))
    return [found[group] for group in sorted(found)]
