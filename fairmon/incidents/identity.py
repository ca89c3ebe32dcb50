"""Ids that last, although incidents are recomputed. What people answered hangs on them."""

import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from itertools import count

from fairmon.incidents.incident import MERGED, VERSION_STOPPED, Incident
from fairmon.text import fingerprint


def with_ids(
    found: Sequence[Incident],
    stored: Sequence[Incident],
    withdrawn: Sequence[Incident],
    monitor: str,
    seen_until: datetime,
) -> list[Incident]:
    """A recomputed incident takes the id of a stored one that it overlaps, or of a withdrawn one that it shows again.

    Where it overlaps several, of different model versions, the others stay on record as merged. One that began
    after `seen_until`, the last window behind the stored ones, is none of them.
    """
    ids = {k: incident.incident_id for k, incident in enumerate(found) if incident.incident_id}
    taken = set(ids.values())
    free = [old for old in stored if old.incident_id not in taken and old.resolution != MERGED]
    unnamed = [(k, new) for k, new in enumerate(found) if k not in ids]
    seen = [(k, new) for k, new in unnamed if new.onset_window <= seen_until]
    pairs = sorted((_unlikeness(old, new), k, old.incident_id) for k, new in seen for old in free if old.overlaps(new))
    stored_ids = {old.incident_id for old in stored}
    shown_again = [
        (k, old.incident_id)
        for k, new in unnamed
        for old in reversed(withdrawn)
        if old.overlaps(new) and old.group == new.group and new.onset_window <= old.opened_window
        if old.incident_id not in stored_ids
    ]
    for k, key in [*((k, key) for _, k, key in pairs), *shown_again]:
        if k not in ids and key not in taken:
            ids[k] = key
            taken.add(key)
    earlier = [new for new in found if new.onset_window <= seen_until]
    merged = [_merged(old) for old in stored if old.incident_id not in taken and _is_part_of_another(old, earlier)]
    taken |= stored_ids
    for k, new in unnamed:
        if k not in ids:
            ids[k] = next(key for attempt in count() if (key := _new_id(new, monitor, attempt)) not in taken)
            taken.add(ids[k])
    return [*(replace(incident, incident_id=ids[k]) for k, incident in enumerate(found)), *merged]


def _unlikeness(old: Incident, new: Incident) -> tuple[object, ...]:
    """The likest pairs choose first. An incident that goes on keeps the id that people are answering now."""
    reopens = new.resolved_window is None and old.resolved_window is not None
    is_itself = (old.group, old.opened_window) == (new.group, new.opened_window) and not reopens
    return not is_itself, reopens, old.group != new.group, abs(old.opened_window - new.opened_window)


def _is_part_of_another(old: Incident, found: Sequence[Incident]) -> bool:
    was_cut_short = old.resolution in (MERGED, VERSION_STOPPED)
    return any(old.overlaps(new) and (was_cut_short or old.model_versions != new.model_versions) for new in found)


def _merged(old: Incident) -> Incident:
    return replace(
        old, resolved_window=old.resolved_window or old.opened_window, resolution=MERGED, awaiting_evidence=None
    )


def _new_id(incident: Incident, monitor: str, attempt: int) -> str:
    about = [monitor, incident.model_version, incident.check_name, incident.attributes, incident.group_values]
    about += filter(None, [incident.class_name, incident.column_name])
    return fingerprint(json.dumps([*about, incident.opened_window.isoformat(), attempt]), length=10)
