"""One fault that shows in several incidents. This module is light on imports.

Probability that one class loses, others gain. A broken input shifts scores, and then fails checks: see causes.py. Each
detector finds its side of that, and each side is a row of `incidents`. The first stands for them all, and the others
are `part_of` it: people are paged once, and answer once.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from fairmon.incidents.causes import ONSET_ERROR, are_one_story, comes_before_labels, may_share_a_cause
from fairmon.incidents.incident import CONFIRMED, KIND_ORDER, MERGED, Incident

# The side that shows less can take this much longer.
_LATE_OTHER_SIDE = timedelta(days=31)


def linked(
    current: Sequence[Incident],
    stored: Sequence[Incident],
    silenced: Mapping[str, datetime],
    unjudged_from: datetime = datetime.max,
) -> list[Incident]:
    """`current` with `part_of`, in its order. One that people know as an incident of its own stays so.

    `silenced` says when each fault that is muted or accepted was so answered. What opens from `unjudged_from` on,
    where the inputs are yet to be judged, is one fault with what began beside it until they are.
    """
    was_part_of = {incident.incident_id: incident.part_of for incident in stored}
    linkable = sorted((i for i in current if i.kind != "silence" and i.resolution != MERGED), key=_precedence)
    faults = {i.incident_id: [i] for i in linkable if was_part_of.get(i.incident_id, "") is None}
    for incident in (each for each in linkable if each.incident_id not in faults):
        home = faults.get(was_part_of.get(incident.incident_id) or "")
        if home is None or not _stays(incident, home, is_silenced=home[0].incident_id in silenced):
            fitting = [
                parts for k, parts in faults.items() if _belongs(incident, parts, silenced.get(k), unjudged_from)
            ]
            home = min(fitting, key=lambda parts: abs(parts[0].onset_window - incident.onset_window), default=None)
        if home is None:
            faults[incident.incident_id] = [incident]
        else:
            home.append(incident)
    part_of = {part.incident_id: key for key, parts in faults.items() for part in parts[1:]}
    return [replace(incident, part_of=part_of.get(incident.incident_id)) for incident in current]


def _precedence(incident: Incident) -> tuple[object, ...]:
    """Causes come first, so that what follows from them finds them."""
    cause = KIND_ORDER[incident.kind] if comes_before_labels(incident) else len(KIND_ORDER)
    name = incident.class_name or incident.column_name or ""
    return cause, incident.opened_window, len(incident.attributes), -incident.severity, name


def is_story(parts: Sequence[Incident]) -> bool:
    """Whether they are more than the sides of one check's gap."""
    return len(parts) > 1 and any(comes_before_labels(part) or part.watch != parts[0].watch for part in parts)


def _stays(part: Incident, others: Sequence[Incident], *, is_silenced: bool) -> bool:
    """With no cause to hold them together, the findings of different checks part, unless one answer covers them."""
    is_held = any(map(comes_before_labels, [part, *others])) or (is_silenced and part.watch != others[0].watch)
    return is_held or any(map(part.is_on_same_rows, others))


def _belongs(new: Incident, parts: Sequence[Incident], silenced_at: datetime | None, unjudged_from: datetime) -> bool:
    if (sides := [part for part in parts if part.watch == new.watch]) and _is_another_side(new, sides, silenced_at):
        return True
    if not silenced_at:
        return any(are_one_story(new, part) or may_share_a_cause(new, part, unjudged_from) for part in parts)
    # Whoever silenced it had not heard of this harm, or of this column.
    is_foreseen = new.kind == "shift" or (new.is_of_data and any(p.column_name == new.column_name for p in parts))
    return is_foreseen and new.onset_window < silenced_at and any(are_one_story(new, part) for part in parts)


def _is_another_side(new: Incident, parts: Sequence[Incident], silenced_at: datetime | None) -> bool:
    """It began with the fault, or else is the other side that the fault still lacks. A later one is a new fault."""
    first = parts[0]
    is_alike = new.is_within(first) or first.is_within(new)
    is_going_on = any(new.opened_window < (part.resolved_window or datetime.max) for part in parts)
    if not (is_alike and is_going_on) or new.class_name in {part.class_name for part in parts}:
        return False
    if (new.resolved_window or datetime.max) < first.onset_window:
        return False
    # Nobody agreed to silence what began after their answer, or a wider group's gap.
    if silenced_at and (new.onset_window >= silenced_at or not new.is_within(first)):
        return False
    is_other_side = len(parts) == 1 and new.is_within(first) and new.direction != first.direction
    return new.onset_window <= first.opened_window + (_LATE_OTHER_SIDE if is_other_side else ONSET_ERROR)


def by_fault(incidents: Sequence[Incident]) -> dict[str, list[Incident]]:
    """Under the id of each that stands for a fault: itself, and then its other parts."""
    faults = {incident.incident_id: [incident] for incident in incidents if not incident.part_of}
    for incident in incidents:
        if incident.part_of:
            faults[incident.part_of].append(incident)
    return faults


def as_one(parts: Sequence[Incident]) -> Incident:
    """Under the id of the first, it lasts until the last has ended, and is otherwise the leading part."""
    first = parts[0]
    shown = replace(leading(parts), incident_id=first.incident_id, opened_window=first.opened_window, part_of=None)
    if not shown.resolved_window:
        return shown
    # It is an all-clear only if each part's end is one. A confirmed warning ends as its confirmation does.
    ended = [part for part in parts if part.resolution != CONFIRMED or all(p.kind != "scores" for p in parts)]
    doubt = next((part.resolution for part in ended if not part.is_all_clear), shown.resolution)
    return replace(shown, resolved_window=max(part.resolved_window or datetime.max for part in parts), resolution=doubt)


def leading(parts: Sequence[Incident]) -> Incident:
    """The one to tell first: the cause, unless it has ended and others go on."""
    return min(parts, key=lambda part: (part.resolved_window is not None, KIND_ORDER[part.kind]))
