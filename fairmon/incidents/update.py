"""Bring a monitor's incidents up to date, under ids that last."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from itertools import count

import pyarrow as pa

from fairmon.config import Monitor
from fairmon.incidents.detection import detect
from fairmon.incidents.incident import Incident, read_incidents
from fairmon.incidents.silence import silences
from fairmon.store.private import Store

__all__ = ["Incident", "IncidentChanges", "stored_incidents", "update_incidents"]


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
    """`changed_from` is the earliest window whose totals changed since the last call, if any did."""
    stored = stored_incidents(store)
    found = [*detect(store, monitor, stored, changed_from), *silences(store, monitor, stored, now)]
    current = sorted(_with_ids(found, stored, store.monitor), key=lambda i: (i.opened_window, i.incident_id))
    before, kept = {incident.incident_id: incident for incident in stored}, {i.incident_id for i in current}
    withdrawn = [incident for incident in stored if incident.incident_id not in kept]
    if current != stored:
        store.clear("incidents")
        _append(store, "incidents", current)
        _append(store, "withdrawn_incidents", withdrawn, withdrawn_at=now)
    was_over = {key for key, incident in before.items() if incident.resolved_window}
    return IncidentChanges(
        current=current,
        opened=[incident for incident in current if incident.incident_id not in before],
        resolved=[i for i in current if i.resolved_window and i.incident_id not in was_over],
        withdrawn=withdrawn,
    )


def _append(store: Store, table: str, incidents: Sequence[Incident], **extra: datetime) -> None:
    if incidents:
        store.append(table, pa.Table.from_pylist([asdict(incident) | extra for incident in incidents]))


def _with_ids(found: Sequence[Incident], stored: Sequence[Incident], monitor: str) -> list[Incident]:
    """A recomputed incident takes the id of a stored one that it overlaps. The likest pairs choose first."""
    ids = {k: incident.incident_id for k, incident in enumerate(found) if incident.incident_id}
    taken = set(ids.values())
    free = [old for old in stored if old.incident_id not in taken]
    pairs = [
        (old.group != new.group, abs(old.opened_window - new.opened_window), k, old.incident_id)
        for k, new in enumerate(found)
        for old in free
        if k not in ids and old.overlaps(new)
    ]
    for _, _, k, key in sorted(pairs):
        if k not in ids and key not in taken:
            ids[k] = key
            taken.add(key)
    taken |= {old.incident_id for old in stored}
    for k, new in enumerate(found):
        if k not in ids:
            ids[k] = next(key for attempt in count() if (key := _new_id(new, monitor, attempt)) not in taken)
            taken.add(ids[k])
    return [replace(incident, incident_id=ids[k]) for k, incident in enumerate(found)]


def _new_id(incident: Incident, monitor: str, attempt: int) -> str:
    about = [monitor, incident.model_version, incident.check_name, incident.attributes, incident.group_values]
    return hashlib.sha256(json.dumps([*about, incident.opened_window.isoformat(), attempt]).encode()).hexdigest()[:10]
