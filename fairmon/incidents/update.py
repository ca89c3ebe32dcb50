"""Run the drift detector over the stored totals, and keep its incidents."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from datetime import datetime

import pyarrow as pa

from fairmon.config import WINDOWS_PER_YEAR, Monitor
from fairmon.drift.detector import Drift, detect
from fairmon.incidents.evidence import stored_evidence
from fairmon.incidents.incident import Incident, read_incidents
from fairmon.metrics.groups import Groups
from fairmon.store.private import Store

__all__ = ["Incident", "IncidentChanges", "stored_incidents", "update_incidents"]

# A model version has stopped when this many later windows have rows, and none of them are its own.
_WINDOWS_TO_RETIRE = 3


@dataclass(frozen=True)
class IncidentChanges:
    current: list[Incident]
    opened: list[Incident]
    resolved: list[Incident]
    withdrawn: list[Incident]

    @property
    def open(self) -> list[Incident]:
        return [incident for incident in self.current if incident.resolved_window is None]


def stored_incidents(store: Store) -> list[Incident]:
    return read_incidents(store.connection, store.monitor)


def update_incidents(store: Store, monitor: Monitor, now: datetime, changed_from: datetime | None) -> IncidentChanges:
    """Recompute all incidents, so that late data gives what a run in order would have. Ids are kept."""
    stored = stored_incidents(store)
    before = {incident.incident_id: incident for incident in stored}
    current: list[Incident] = []
    for found in _detect_all(store, monitor):
        if matches := [incident for incident in stored if incident.overlaps(found)]:
            match = max(matches, key=lambda old: (old.group == found.group, old.opened_window == found.opened_window))
            stored.remove(match)
            found = replace(found, incident_id=match.incident_id)
        current.append(found)
    store.clear("incidents")
    if current:
        store.append("incidents", pa.Table.from_pylist([asdict(incident) for incident in current]))
    if stored:
        store.append("withdrawn_incidents", pa.Table.from_pylist([asdict(i) | {"withdrawn_at": now} for i in stored]))
    was_open = {key for key, incident in before.items() if incident.resolved_window is None}
    return IncidentChanges(
        current=current,
        opened=[incident for incident in current if incident.incident_id not in before],
        resolved=[
            i for i in current if i.resolved_window and (i.incident_id in was_open or i.incident_id not in before)
        ],
        withdrawn=stored,
    )


def _detect_all(store: Store, monitor: Monitor) -> Iterator[Incident]:
    if monitor.score_check is None:
        return
    windows = defaultdict(list)
    for row in store.records("FROM window_totals WHERE monitor = $monitor ORDER BY model_version, window_start"):
        windows[row["model_version"]].append(row)
    all_starts = sorted({row["window_start"] for rows in windows.values() for row in rows})
    for version, rows in windows.items():
        starts = [row["window_start"] for row in rows]
        groups, evidence = stored_evidence(store, monitor, version, rows)
        later = [start for start in all_starts if start > starts[-1]]
        stopped = later[0] if len(later) >= _WINDOWS_TO_RETIRE else None
        chance = monitor.false_alarms_per_year / WINDOWS_PER_YEAR[monitor.window]
        for drift in detect(groups, evidence, chance):
            yield _incident(store.monitor, version, monitor.score_check, drift, groups, starts, stopped)


def _incident(
    monitor: str,
    version: str,
    check: str,
    drift: Drift,
    groups: Groups,
    starts: list[datetime],
    stopped: datetime | None,
) -> Incident:
    episode = drift.episode
    attributes, values = groups.keys[episode.group]
    identity = json.dumps([monitor, version, check, attributes, values, starts[episode.opened].isoformat()])
    return Incident(
        incident_id=hashlib.sha256(identity.encode()).hexdigest()[:10],
        model_version=version,
        kind="scores",
        check_name=check,
        attributes=attributes,
        group_values=values,
        onset_window=starts[episode.onset],
        opened_window=starts[episode.opened],
        resolved_window=stopped if episode.resolved is None else starts[episode.resolved],
        resolution="recovered" if episode.resolved is not None else "version stopped" if stopped else None,
        direction="above" if drift.residual > 0 else "below",
        score_low=drift.score_low,
        score_high=drift.score_high,
        observed=abs(drift.residual),
        observed_low=abs(drift.residual),
        observed_high=abs(drift.residual),
        n_people=1000,
        tolerance=drift.tolerance,
        explains=[groups.names[group] for group in sorted(episode.explains - {episode.group})],
    )
