"""The watch `input_shift`: its incidents in plain words. This module is light on imports."""

from fairmon.auditing.group_words import peers, people
from fairmon.config import Monitor
from fairmon.config.clock import show_window
from fairmon.config.terms import percent
from fairmon.incidents.incident import Incident
from fairmon.metrics.fault_kinds import FaultKind

_CAUSES = {
    FaultKind.MISSING: "a failed join, a renamed field or a source that has stopped",
    FaultKind.STUCK: "a default, such as 0 or -999, that now fills it",
    FaultKind.UNIT: "a change of unit, currency or period",
    FaultKind.RANGE: "a change of unit or format, or a code that stands for no value",
    FaultKind.NEW_CODE: "a category that was added or renamed",
    FaultKind.SHIFTED: "a change in how it is worked out, or in who applies",
}


def fault_of(incident: Incident) -> FaultKind:
    return FaultKind[(incident.metric or "shifted").upper()]


def harm(incident: Incident, monitor: Monitor, *, figures: bool, past: bool) -> str:
    key, fault = (incident.attributes, incident.group_values), fault_of(incident)
    if figures and fault == FaultKind.MISSING and not incident.is_within_tolerance:
        share = _share(incident.group_rate)
        return f"{incident.column_name} {'was' if past else 'is'} missing for {share} of {people(*key)}"
    verb, rest = (fault if figures else "has changed").split(" ", 1)
    return f"{incident.column_name} {({'is': 'was', 'has': 'had'})[verb] if past else verb} {rest} for {peers(*key)}"


def details(incident: Incident, monitor: Monitor, *, figures: bool, interval: bool) -> str:
    if not figures:
        return ""
    if incident.is_within_tolerance and not incident.resolved_window:
        return "Lately it is within the tolerance. It stays open until there is enough evidence that it is over."
    now, before = _share(incident.group_rate), _share(incident.compared_rate)
    if fault_of(incident) == FaultKind.MISSING:
        said = f"Before, it was missing for {before}."
    else:
        lately, have = ("At first", "had") if incident.resolved_window else ("Lately", "have")
        said = f"{lately}, {now} of the group {have} values that {before} had before."
    if not interval:
        return said
    size, low, high, tolerance = (
        100 * (value or 0)
        for value in (incident.observed, incident.observed_low, incident.observed_high, incident.tolerance)
    )
    return f"{said} That is {size:.1f} points more (99% interval {low:.1f} to {high:.1f}; tolerance {tolerance:.3g})."


def next_step(incident: Incident, monitor: Monitor) -> str:
    """It goes out without figures too, so it does not tell which fault a small group has."""
    cause = _CAUSES[fault_of(incident)] if incident.n_people >= monitor.min_cell else "a change"
    return (
        f"Check the job that supplies {incident.column_name} for {cause}, around "
        f"{show_window(incident.onset_window, monitor)}. If the change is meant, and the model can take it, accept "
        "the incident."
    )


def _share(rate: float | None) -> str:
    return percent(min(rate or 0, 1)).replace(".0%", "%")
