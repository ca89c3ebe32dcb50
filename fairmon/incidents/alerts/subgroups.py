"""An acceptance covers the groups within an incident's as they stood then. One of them can worsen while it does not."""

import json
from datetime import datetime

from fairmon.incidents.alerts.actions import Standing, stored_standings
from fairmon.metrics.groups import group_name
from fairmon.store.private import Store


def note_accepted_subgroups(store: Store, now: datetime) -> None:
    """Call it before a run's verdicts replace those that people saw."""
    for standing in stored_standings(store, now):
        if (key := _setting(standing)) and not store.setting(key) and (harms := _harms(store, standing)):
            store.replace_setting(key, json.dumps({group: most for group, (_, most) in harms.items()}))


def worsened_subgroup(store: Store, standing: Standing) -> str | None:
    """A group that is clearly worse than both the accepted level and its own."""
    if not (key := _setting(standing)) or not (noted := store.setting(key)):
        return None
    assert standing.action and standing.action.level is not None
    level, accepted = standing.action.level * (-1 if standing.incident.smaller_is_worse else 1), json.loads(noted)
    harms = _harms(store, standing).items()
    return next((group for group, (least, _) in harms if least > max(level, accepted.get(group, level))), None)


def _setting(standing: Standing) -> str | None:
    action = standing.action
    if standing.state != "accepted" or not action or action.level is None:
        return None
    return f"subgroups accepted with {action.incident_id} at {action.acted_at}"


def _harms(store: Store, standing: Standing) -> dict[str, tuple[float, float]]:
    """Each subgroup's interval, turned so that larger is worse. One that reaches back before the onset is diluted."""
    incident = standing.incident
    own = set(zip(incident.attributes, incident.group_values, strict=True))
    verdicts = store.tuples(
        "SELECT attributes, group_values, ci_low, ci_high FROM own(recent_verdicts) WHERE check_name = $check "
        "AND first_window >= $onset AND ci_low NOT NULL AND ci_high NOT NULL ORDER BY last_window, n",
        check=incident.check_name,
        onset=incident.onset_window,
    )
    # Of several model versions, the latest and largest stands.
    return {
        group_name(attributes, values): (-high, -low) if incident.smaller_is_worse else (low, high)
        for attributes, values, low, high in verdicts
        if own < set(zip(attributes, values, strict=True))
    }
