"""A shift that people have accepted is a second baseline, for the groups within it.

If everyone's scores rise and that is accepted, a group that alone falls back is no further from its first baseline,
and yet it has lost its place.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from fairmon.config.watch import PREDICTION_SHIFT
from fairmon.incidents.incident import MOVED_AGAIN, Incident
from fairmon.incidents.versions.lanes import Lane
from fairmon.store.tables import MonitorTables


def accepted_shifts(tables: MonitorTables, stored: Sequence[Incident]) -> list[Incident]:
    """Those that were ever accepted, so that a reopening withdraws nothing."""
    if not (shifts := [incident for incident in stored if incident.check_name == PREDICTION_SHIFT]):
        return []
    accepted = tables.tuples("SELECT incident_id FROM own(incident_actions) WHERE action = 'accepted'")
    return [incident for incident in shifts if (incident.fault_id,) in accepted]


def lane_during(shift: Incident, lane: Lane, first: datetime) -> Lane:
    """From `first` until the shift ends."""
    last = shift.resolved_window - datetime.resolution if shift.resolved_window else datetime.max
    stretches = [replace(part, first=max(part.first, first), last=min(part.last, last)) for part in lane.stretches]
    return lane.narrowed(f"{shift.incident_id} from {first}", [part for part in stretches if part.first <= part.last])


def new_within(shift: Incident, since: Sequence[Incident], known: Sequence[Incident]) -> list[Incident]:
    """Of the incidents found against its new level, those of its parts that are not `known`. They end when it does."""
    others = [incident for incident in known if not shift.is_within(incident)]
    return [
        cut_short(part, shift.resolved_window)
        for part in since
        if part.is_within(shift) and not any(part.is_same_problem(other) for other in others)
    ]


def cut_short(part: Incident, end: datetime | None) -> Incident:
    """Once the accepted level is gone, there is nothing for a part to return to."""
    if end is None or (part.resolved_window or datetime.max) <= end:
        return part
    return replace(part, resolved_window=end, resolution=MOVED_AGAIN, awaiting_evidence=None)
