"""Which incidents of different checks tell one story. This module is light on imports.

The evidence is only that they began together, for the same people. So a link changes who is paged, and hides nothing.
"""

from datetime import datetime, timedelta

from fairmon.config.inputs import step_start
from fairmon.incidents.incident import CONFIRMED, Incident
from fairmon.metrics.segments import pairs_name, split_key

# An onset is an estimate, which can be this far out for a drift that is little beyond the tolerance.
ONSET_ERROR = timedelta(days=7)
# Columns that one upstream change breaks are found at different speeds.
_BROKEN_TOGETHER = timedelta(days=2)


def comes_before_labels(incident: Incident) -> bool:
    """Whether other incidents can follow from it."""
    return incident.is_of_data or incident.kind == "early"


def are_one_story(one: Incident, other: Incident) -> bool:
    if one.is_of_data and other.is_of_data:
        return _broke_together(one, other)
    return _follows_from(one, other) or _follows_from(other, one)


def _broke_together(one: Incident, other: Incident) -> bool:
    if one.kind != other.kind and one.column_name == other.column_name:
        return _began_during(one, other) or _began_during(other, one)
    return _are_nested(one, other) and abs(one.onset_window - other.onset_window) <= _BROKEN_TOGETHER


def may_share_a_cause(one: Incident, other: Incident, unjudged_from: datetime) -> bool:
    """Whether both could follow from inputs that are not judged yet, since scores are watched sooner than inputs."""
    return (
        one.watch != other.watch
        and not any(each.resolved_window or comes_before_labels(each) for each in (one, other))
        and step_start(max(one.opened_window, other.opened_window)) >= unjudged_from
        and abs(one.onset_window - other.onset_window) <= _BROKEN_TOGETHER
        and (_reaches(one, other) or _reaches(other, one))
    )


def _are_nested(one: Incident, other: Incident) -> bool:
    """Groups that merely cross, such as women and a race, each have a fault of their own."""
    return one.is_within(other) or other.is_within(one)


def _reaches(cause: Incident, effect: Incident) -> bool:
    """A group also falls behind when the fault lifts its peer."""
    if _are_nested(cause, effect) or not effect.reference:
        return _are_nested(cause, effect)
    # Only the peer's name is stored.
    own = pairs_name(*split_key(cause.attributes, cause.group_values).own)
    is_in_its_segment = not (cause.segment and effect.segment) or cause.segment == effect.segment
    return is_in_its_segment and set(own.split(", ")) <= set(effect.reference.split(", "))


def _began_during(later: Incident, earlier: Incident) -> bool:
    return earlier.onset_window <= later.onset_window <= earlier.opened_window + ONSET_ERROR


def _follows_from(effect: Incident, cause: Incident) -> bool:
    if cause.kind == "early":
        return confirms(effect, cause)
    # A suite can fail for a column that no model reads.
    if cause.kind != "input" or effect.opened_window < cause.onset_window:
        return False
    latest = min(cause.opened_window + ONSET_ERROR, cause.resolved_window or datetime.max)
    return _reaches(cause, effect) and cause.onset_window - ONSET_ERROR <= effect.onset_window <= latest


def confirms(found: Incident, warning: Incident) -> bool:
    """Whether complete labels show the gap of an early warning."""
    return (
        found.kind == "scores"
        and warning.resolution in (None, CONFIRMED)
        and found.direction == warning.direction
        and found.shares_people(warning)
        and found.onset_window <= (warning.resolved_window or datetime.max)
        and warning.onset_window <= (found.resolved_window or datetime.max)
    )
