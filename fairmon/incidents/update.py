"""Run the drift detector over the stored totals, and keep its incidents."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields, replace
from datetime import datetime

import pyarrow as pa

from fairmon.config import WINDOWS_PER_YEAR, Monitor
from fairmon.drift.detector import Drift, detect
from fairmon.incidents.evidence import stored_evidence
from fairmon.metrics.groups import Groups, group_name
from fairmon.monitoring.clock import show_window
from fairmon.store.private import Store

# A model version has stopped when this many later windows have rows, and none of them are its own.
_WINDOWS_TO_RETIRE = 3


@dataclass(frozen=True)
class Incident:
    """A row of the table `incidents`."""

    incident_id: str
    model_version: str
    check_name: str
    attributes: list[str]
    group_values: list[str | None]
    onset_window: datetime
    opened_window: datetime
    resolved_window: datetime | None
    resolution: str | None
    direction: str
    score_low: float
    score_high: float
    observed: float
    tolerance: float
    explains: list[str]

    @property
    def group(self) -> str:
        return group_name(self.attributes, self.group_values)

    def overlaps(self, other: "Incident") -> bool:
        """Whether both could be about the same rows."""
        values = dict(zip(self.attributes, self.group_values, strict=True))
        return (
            (self.model_version, self.check_name) == (other.model_version, other.check_name)
            and all(values.get(k, v) == v for k, v in zip(other.attributes, other.group_values, strict=True))
            and self.onset_window < (other.resolved_window or datetime.max)
            and other.onset_window < (self.resolved_window or datetime.max)
        )

    def describe(self, monitor: Monitor) -> str:
        version = f" under model {self.model_version}" if self.model_version else ""
        expected = "everyone's at the same score" if monitor.raw_score else "their scores"
        whole = monitor.raw_score or (self.score_low, self.score_high) == (0, 1)
        scores = "" if whole else f", at scores from {self.score_low:g} to {self.score_high:g}"
        return (
            f"{self.check_name} for {self.group}{version}. Since about {show_window(self.onset_window, monitor)}, "
            f"outcomes run {self.direction} {expected} by {self.observed:.3f} (tolerance {self.tolerance:.3g}){scores}."
        )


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
    columns = ", ".join(field.name for field in fields(Incident))
    return [Incident(**row) for row in store.records(f"SELECT {columns} FROM incidents WHERE monitor = $monitor")]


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
        tolerance=drift.tolerance,
        explains=[groups.names[group] for group in sorted(episode.explains - {episode.group})],
    )
