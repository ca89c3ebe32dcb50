"""An acceptance covers the groups within an incident's as they stood then. One of them can worsen while it does not.

So can the gap of another class or check that is part of the same fault.
"""

import json
from collections.abc import Iterator
from datetime import datetime

from fairmon.incidents.alerts.actions import Standing, accepted_level, stored_standings
from fairmon.incidents.incident import Incident
from fairmon.incidents.same_fault import is_story, leading
from fairmon.incidents.wording import class_words, of_what
from fairmon.metrics.groups import group_name
from fairmon.store.private import Store

_PARTS = ", by part"


def note_accepted_subgroups(store: Store, now: datetime) -> None:
    """Call it before a run's verdicts replace those that people saw."""
    for standing in stored_standings(store, now):
        if not (key := _setting(standing)):
            continue
        if standing.parts:
            levels = {part.incident_id: _level_of(part, standing) for part in standing.parts}
            store.replace_setting(f"{key}{_PARTS}", json.dumps(levels | _levels_of_parts(store, key)))
        for own_key, incident in _with_subgroups(standing, key):
            if not store.setting(own_key) and (harms := _harms(store, incident)):
                store.replace_setting(own_key, json.dumps({group: most for group, (_, most) in harms.items()}))


def _with_subgroups(standing: Standing, key: str) -> Iterator[tuple[str, Incident]]:
    """The parts whose subgroups are followed, each with its setting."""
    first, *others = standing.parts or [standing.incident]
    yield key, first
    if is_story(standing.parts):
        yield from ((f"{key}, part {part.incident_id}", part) for part in others)


def _level_of(part: Incident, standing: Standing) -> float | None:
    """Its own, with any further room that `--up-to` gave the same check in the class under which the fault is told."""
    assert standing.action
    accepted, own, usual = standing.action.level, accepted_level(part), accepted_level(standing.incident)
    if part is leading(standing.parts) and accepted is not None:
        return accepted
    if accepted is None or own is None or usual is None or part.watch != standing.incident.watch:
        return own
    return own + max((accepted - usual) * _sign(standing.incident), 0) * _sign(part)


def _sign(incident: Incident) -> int:
    return -1 if incident.smaller_is_worse else 1


def _levels_of_parts(store: Store, key: str) -> dict[str, float | None]:
    return dict(json.loads(store.setting(f"{key}{_PARTS}") or "{}"))


def worsened_part(store: Store, standing: Standing) -> str | None:
    """The name of a part that is clearly worse than when it was first seen under the acceptance."""
    levels = _levels_of_parts(store, key) if standing.parts and (key := _setting(standing)) else {}
    for part in standing.parts:
        level = levels.get(part.incident_id)
        if level is not None and not part.resolved_window and part.clearly_worse_than(level):
            where = f"{part.check_name}{of_what(part)}" if is_story(standing.parts) else class_words(part.class_name)
            return f"{part.group} in {where}"
    return None


def worsened_subgroup(store: Store, standing: Standing) -> str | None:
    """A group that is clearly worse than both the accepted level and its own."""
    if not (key := _setting(standing)):
        return None
    assert standing.action
    levels = _levels_of_parts(store, key)
    for own_key, incident in _with_subgroups(standing, key):
        level = levels.get(incident.incident_id, standing.action.level)
        if level is None or not (noted := store.setting(own_key)):
            continue
        level, accepted = level * _sign(incident), json.loads(noted)
        for group, (least, _) in _harms(store, incident).items():
            if least > max(level, accepted.get(group, level)):
                return group
    return None


def _setting(standing: Standing) -> str | None:
    action = standing.action
    if standing.state != "accepted" or not action or (action.level is None and not standing.parts):
        return None
    return f"subgroups accepted with {action.incident_id} at {action.acted_at}"


def _harms(store: Store, incident: Incident) -> dict[str, tuple[float, float]]:
    """Each subgroup's interval, turned so that larger is worse. One that reaches back before the onset is diluted."""
    own = set(zip(incident.attributes, incident.group_values, strict=True))
    verdicts = store.tuples(
        "SELECT attributes, group_values, ci_low, ci_high FROM own(recent_verdicts) WHERE check_name = $check "
        "AND first_window >= $onset AND ci_low NOT NULL AND ci_high NOT NULL "
        "AND class_name IS NOT DISTINCT FROM $class_name ORDER BY last_window, n",
        class_name=incident.class_name,
        check=incident.check_name,
        onset=incident.onset_window,
    )
    # Of several model versions, the latest and largest stands.
    return {
        group_name(attributes, values): (-high, -low) if incident.smaller_is_worse else (low, high)
        for attributes, values, low, high in verdicts
        if own < set(zip(attributes, values, strict=True))
    }
