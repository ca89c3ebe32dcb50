"""Bring a monitor's incidents up to date."""

from dataclasses import dataclass
from datetime import datetime
from itertools import chain

from fairmon.config import Monitor
from fairmon.config.inputs import watched_inputs
from fairmon.config.watch import EARLY_CALIBRATION, INPUT_SHIFT, LABELS_STOPPED, LOGS_STOPPED, SUITE
from fairmon.incidents.alerts.actions import SILENCING, hand_on_answers, stored_standings
from fairmon.incidents.detection import detect
from fairmon.incidents.early.detection import early_warnings
from fairmon.incidents.identity import with_ids
from fairmon.incidents.incident import MERGED, Incident, stored_incidents
from fairmon.incidents.inputs.detection import input_shifts
from fairmon.incidents.inputs.waiting import FeatureArrivals, first_unfinished
from fairmon.incidents.same_fault import as_one, by_fault, linked
from fairmon.incidents.silence import silences
from fairmon.incidents.suite.detection import suite_failures
from fairmon.store.classes import for_each_class
from fairmon.store.private import Store

_FOUND_APART = (LOGS_STOPPED, LABELS_STOPPED, INPUT_SHIFT, SUITE, EARLY_CALIBRATION)


@dataclass(frozen=True)
class IncidentChanges:
    """A fault that shows in several checks or classes is one incident here."""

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
    found = _find(store, monitor, stored, now, changed_from)
    newest = store.value("SELECT max(window_start) FROM own(window_totals)") or datetime.max
    seen_until = datetime.fromisoformat(store.replace_setting("incidents until", str(newest)) or str(datetime.max))
    current = with_ids(found, stored, stored_incidents(store, "withdrawn_incidents"), store.monitor, seen_until)
    # The answer to a fault that has ended would be in force again if a new part reopened it.
    answers = [standing.action for standing in stored_standings(store, now) if standing.action] if stored else []
    silenced = {answer.incident_id: answer.acted_at for answer in answers if answer.action in SILENCING}
    current = linked(current, stored, silenced, _inputs_unjudged_from(store, monitor, now) if found else datetime.max)
    current.sort(key=lambda incident: (incident.opened_window, incident.incident_id))
    kept = {incident.incident_id for incident in current}
    withdrawn = [incident for incident in stored if incident.incident_id not in kept]
    if current != stored:
        store.clear("incidents")
        store.write("incidents", current)
        store.write("withdrawn_incidents", [_Withdrawn(**vars(incident), withdrawn_at=now) for incident in withdrawn])
    merged = {incident.incident_id for incident in current if incident.resolution == MERGED}
    just_merged = [incident for incident in stored if incident.incident_id in merged and incident.resolution != MERGED]
    hand_on_answers(store, just_merged, [incident for incident in current if not incident.resolved_window], now)
    before, faults = ({key: as_one(parts) for key, parts in by_fault(rows).items()} for rows in (stored, current))
    was_over = {key for key, incident in before.items() if incident.resolved_window}
    return IncidentChanges(
        current=list(faults.values()),
        opened=[incident for key, incident in faults.items() if key not in before],
        resolved=[incident for key, incident in faults.items() if incident.resolved_window and key not in was_over],
        withdrawn=[incident for incident in withdrawn if not incident.part_of],
    )


def _inputs_unjudged_from(store: Store, monitor: Monitor, now: datetime) -> datetime:
    if not watched_inputs(monitor):
        return datetime.max
    return min(first_unfinished(monitor, now), FeatureArrivals.of(store, monitor).first_awaited or datetime.max)


def _find(
    store: Store, monitor: Monitor, stored: list[Incident], now: datetime, changed_from: datetime | None
) -> list[Incident]:
    """Each watch is given the incidents that it found last time."""

    def stored_of(*checks: str) -> list[Incident]:
        return [incident for incident in stored if incident.check_name in checks]

    def detect_class(one: Monitor) -> list[Incident]:
        own = [i for i in stored if i.class_name == one.class_name and i.check_name not in _FOUND_APART]
        return detect(store, one, own, changed_from, now)

    detected = list(chain(*for_each_class(store, monitor, detect_class)))
    return [
        *detected,
        *silences(store, monitor, stored_of(LOGS_STOPPED, LABELS_STOPPED), now),
        *input_shifts(store, monitor, stored_of(INPUT_SHIFT), now),
        *suite_failures(store, monitor, stored_of(SUITE)),
        *early_warnings(store, monitor, stored_of(EARLY_CALIBRATION), detected, changed_from, now),
    ]
