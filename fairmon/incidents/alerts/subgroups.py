"""An acceptance covers the groups within an incident's as they stood then. One of them can worsen while it does not.

So can the gap in another class that is part of the same fault.
"""

import json
from datetime import datetime

from fairmon.incidents.alerts.actions import Standing, accepted_level, stored_standings
from fairmon.incidents.incident import Incident
from fairmon.incidents.wording import class_words
from fairmon.metrics.groups import group_name
from fairmon.store.private import Store

_PARTS = ", by part"


def note_accepted_subgroups(store: Store, now: datetime) -> None:
    """Call it before a run's verdicts replace those that people saw."""
    for standing in stored_standings(store, now):
        if (key := _setting(standing)) and not store.setting(key) and (harms := _harms(store, standing)):
            store.replace_setting(key, json.dumps({group: most for group, (_, most) in harms.items()}))
        if key and standing.parts:
            levels = {part.incident_id: _level_of(part, standing) for part in standing.parts[1:]}
            store.replace_setting(f"{key}{_PARTS}", json.dumps(levels | _levels_of_parts(store, key)))


def _level_of(part: Incident, standing: Standing) -> float | None:
    """Its own, with any further room that `--up-to` gave the class under which the fault is told."""
    assert standing.action and standing.action.level is not None
    own, usual = accepted_level(part), accepted_level(standing.incident)
    if own is None or usual is None:
        return own
    room = max((standing.action.level - usual) * _sign(standing.incident), 0)
    return own + room * _sign(part)


def _sign(incident: Incident) -> int:
    return -1 if incident.smaller_is_worse else 1


def _levels_of_parts(store: Store, key: str) -> dict[str, float | None]:
    return dict(json.loads(store.setting(f"{key}{_PARTS}") or "{}"))


def worsened_class(store: Store, standing: Standing) -> str | None:
    """The group and class of a part that is clearly worse than when it was first seen under the acceptance."""
    levels = _levels_of_parts(store, key) if standing.parts and (key := _setting(standing)) else {}
    for part in standing.parts:
        level = levels.get(part.incident_id)
        if level is not None and not part.resolved_window and part.clearly_worse_than(level):
            return f"{part.group} in {class_words(part.class_name)}"
    return None


def worsened_subgroup(store: Store, standing: Standing) -> str | None:
    """A group that is clearly worse than both the accepted level and its own."""
    if not (key := _setting(standing)) or not (noted := store.setting(key)):
        return None
    assert standing.action and standing.action.level is not None
    incident = standing.parts[0] if standing.parts else standing.incident
    level, accepted = standing.action.level * _sign(incident), json.loads(noted)
    harms = _harms(store, standing).items()
    return next((group for group, (least, _) in harms if least > max(level, accepted.get(group, level))), None)


def _setting(standing: Standing) -> str | None:
    action = standing.action
    if standing.state != "accepted" or not action or action.level is None:
        return None
    return f"subgroups accepted with {action.incident_id} at {action.acted_at}"


def _harms(store: Store, standing: Standing) -> dict[str, tuple[float, float]]:
    """Each subgroup's interval, turned so that larger is worse. One that reaches back before the onset is diluted."""
    incident = standing.parts[0] if standing.parts else standing.incident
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
