"""One fault that shows in several classes. This module is light on imports.

Probability that one class loses, others gain. Each class's detector finds its side of that, and each side is a row of
`incidents`. The first stands for them all, and the others are `part_of` it: people are paged once, and answer once.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from fairmon.incidents.incident import MERGED, Incident

# An onset is an estimate, which can be this late for a drift that is little beyond the tolerance.
_LATE_ONSET = timedelta(days=7)
# The side that shows less can take this much longer.
_LATE_OTHER_SIDE = timedelta(days=31)


def linked(current: Sequence[Incident], stored: Sequence[Incident], silenced: Mapping[str, datetime]) -> list[Incident]:
    """`current` with `part_of`, in its order. One that people know as an incident of its own stays so.

    `silenced` says when each fault that is muted or accepted was so answered.
    """
    was_part_of = {incident.incident_id: incident.part_of for incident in stored}
    of_classes = sorted((i for i in current if i.kind != "silence" and i.resolution != MERGED), key=_precedence)
    faults = {i.incident_id: [i] for i in of_classes if was_part_of.get(i.incident_id, "") is None}
    for incident in (each for each in of_classes if each.incident_id not in faults):
        home = faults.get(was_part_of.get(incident.incident_id) or "")
        if home is None or not any(map(incident.is_on_same_rows, home)):
            fitting = [parts for key, parts in faults.items() if _belongs(incident, parts, silenced.get(key))]
            home = min(fitting, key=lambda parts: abs(parts[0].onset_window - incident.onset_window), default=None)
        if home is None:
            faults[incident.incident_id] = [incident]
        else:
            home.append(incident)
    part_of = {part.incident_id: key for key, parts in faults.items() for part in parts[1:]}
    return [replace(incident, part_of=part_of.get(incident.incident_id)) for incident in current]


def _precedence(incident: Incident) -> tuple[object, ...]:
    return incident.opened_window, len(incident.attributes), -incident.severity, incident.class_name or ""


def _belongs(new: Incident, parts: Sequence[Incident], silenced_at: datetime | None) -> bool:
    """It began with the fault, or else is the other side that the fault still lacks. A later one is a new fault."""
    first = parts[0]
    is_alike = new.check_name == first.check_name and (new.is_within(first) or first.is_within(new))
    is_going_on = any(new.opened_window < (part.resolved_window or datetime.max) for part in parts)
    if not (is_alike and is_going_on) or new.class_name in {part.class_name for part in parts}:
        return False
    if (new.resolved_window or datetime.max) < first.onset_window:
        return False
    # Nobody agreed to silence what began after their answer, or a wider group's gap.
    if silenced_at and (new.onset_window >= silenced_at or not new.is_within(first)):
        return False
    is_other_side = len(parts) == 1 and new.is_within(first) and new.direction != first.direction
    return new.onset_window <= first.opened_window + (_LATE_OTHER_SIDE if is_other_side else _LATE_ONSET)


def by_fault(incidents: Sequence[Incident]) -> dict[str, list[Incident]]:
    """Under the id of each that stands for a fault: itself, and then its other parts."""
    faults = {incident.incident_id: [incident] for incident in incidents if not incident.part_of}
    for incident in incidents:
        if incident.part_of:
            faults[incident.part_of].append(incident)
    return faults


def as_one(parts: Sequence[Incident]) -> Incident:
    """Under the id of the first, it lasts until the last has ended, and has the figures of one that is still open."""
    first = parts[0]
    shown = max(parts, key=lambda part: part.resolved_window or datetime.max)
    if shown.resolved_window:
        # It is an all-clear only if each part's end is one.
        doubt = next((part.resolution for part in parts if not part.is_all_clear), first.resolution)
        return replace(first, resolved_window=shown.resolved_window, resolution=doubt)
    return replace(shown, incident_id=first.incident_id, opened_window=first.opened_window, part_of=None)
