"""What `fairmon retrain` trains for."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from fairmon.config import Monitor
from fairmon.config.spelling import value_key
from fairmon.errors import InputError, suggestion
from fairmon.incidents.incident import Incident
from fairmon.metrics.groups import GroupKey, group_name
from fairmon.registry.retraining.schedule import TrainingRequest, goals_of, open_incidents, request_for
from fairmon.store.private import Store


def request_by_hand(
    store: Store,
    monitor: Monitor,
    actor: str,
    *,
    incident_id: str | None = None,
    group: dict[str, str] | None = None,
    since: datetime | None = None,
    accepted_inputs: Sequence[str] = (),
) -> TrainingRequest:
    """For the most urgent open incident or, with none, for the newest model version's whole history."""
    columns = [*monitor.feature_names, str(monitor.label)]
    for name in accepted_inputs:
        if name not in columns:
            raise InputError(f"--accept-input: {name!r} is not a feature or the label. {suggestion(name, columns)}")
    goals = goals_of(monitor)
    incidents: dict[str, Incident] = {}
    for each in open_incidents(store, goals):
        # The id of a fault stands for its most urgent part.
        incidents.setdefault(each.fault_id, each)
        incidents[each.incident_id] = each
    if incident_id is not None and incident_id not in incidents:
        advice = suggestion(incident_id, incidents) if incidents else "There is none."
        kinds = " or ".join("approval rate" if goal == "parity" else goal for goal in goals)
        raise InputError(f"--incident: {incident_id!r} is not an open {kinds} incident. {advice}")
    if incidents and (incident_id or not group):
        request = request_for(incidents[incident_id or next(iter(incidents))], actor)
    else:
        versions = store.tuples(
            "SELECT model_version, min(window_start) FROM own(window_totals) "
            "GROUP BY ALL ORDER BY max(window_start) DESC, min(window_start) DESC"
        )
        if not versions:
            raise InputError(f"The store has no rows of {store.monitor} yet. Load them with `fairmon run`.")
        newest, first_window = versions[0]
        request = TrainingRequest([newest], first_window, None, None, actor, goal=goals[0])
    target = _audited_group(store, monitor, group) if group else request.target
    return replace(request, target=target, onset=since or request.onset, accepted_inputs=accepted_inputs)


def _audited_group(store: Store, monitor: Monitor, wanted: dict[str, str]) -> GroupKey:
    for attribute in wanted:
        if attribute not in monitor.groups:
            raise InputError(f"--group: {attribute!r} is not a group. {suggestion(attribute, monitor.groups)}")
    attributes = [name for name in monitor.groups if name in wanted]
    values = [wanted[name] for name in attributes]
    groups = sorted(store.tuples("SELECT DISTINCT attributes, group_values FROM own(group_totals)"), key=str)
    for names, spelled in groups:
        if names == attributes and list(map(value_key, spelled)) == list(map(value_key, values)):
            return names, spelled
    name = group_name(attributes, values)
    raise InputError(f"--group: {name} is not audited. {suggestion(name, [group_name(*key) for key in groups])}")
