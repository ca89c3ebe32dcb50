"""Bring a monitor's incidents up to date."""

from dataclasses import dataclass
from datetime import datetime

from fairmon.config import Monitor
from fairmon.config.watch import LABELS_STOPPED, LOGS_STOPPED
from fairmon.incidents.alerts.actions import hand_on_answers
from fairmon.incidents.detection import detect
from fairmon.incidents.identity import with_ids
from fairmon.incidents.incident import MERGED, Incident, stored_incidents
from fairmon.incidents.silence import silences
from fairmon.store.private import Store


@dataclass(frozen=True)
class IncidentChanges:
    current: list[Incident]
    opened: list[Incident]
    resolved: list[Incident]
    withdrawn: list[Incident]

    @property
    def open(self) -> list[Incident]:
        return [incident for incident in self.current if incident.resolved_window is None]


@dataclass(frozen=True, kw_only=True)
class _Withdrawn(Incident):
    withdrawn_at: datetime


def update_incidents(store: Store, monitor: Monitor, now: datetime, changed_from: datetime | None) -> IncidentChanges:
    """`changed_from` is the earliest window whose totals changed since the last call, if any did."""
    stored = stored_incidents(store)
    stopped = [incident for incident in stored if incident.check_name in (LOGS_STOPPED, LABELS_STOPPED)]
    detected = [incident for incident in stored if incident not in stopped]
    found = [*detect(store, monitor, detected, changed_from, now), *silences(store, monitor, stopped, now)]
    newest = store.value("SELECT max(window_start) FROM own(window_totals)") or datetime.max
    seen_until = datetime.fromisoformat(store.replace_setting("incidents until", str(newest)) or str(datetime.max))
    current = with_ids(found, stored, stored_incidents(store, "withdrawn_incidents"), store.monitor, seen_until)
    current.sort(key=lambda incident: (incident.opened_window, incident.incident_id))
    before, kept = {incident.incident_id: incident for incident in stored}, {i.incident_id for i in current}
    withdrawn = [incident for incident in stored if incident.incident_id not in kept]
    if current != stored:
        store.clear("incidents")
        store.write("incidents", current)
        store.write("withdrawn_incidents", [_Withdrawn(**vars(incident), withdrawn_at=now) for incident in withdrawn])
    merged = {incident.incident_id for incident in current if incident.resolution == MERGED}
    just_merged = [incident for incident in stored if incident.incident_id in merged and incident.resolution != MERGED]
    hand_on_answers(store, just_merged, [incident for incident in current if not incident.resolved_window], now)
    was_over = {key for key, incident in before.items() if incident.resolved_window}
    return IncidentChanges(
        current=current,
        opened=[incident for incident in current if incident.incident_id not in before],
        resolved=[i for i in current if i.resolved_window and i.incident_id not in was_over],
        withdrawn=withdrawn,
    )
