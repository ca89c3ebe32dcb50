"""Incidents in plain words."""

from typing import TYPE_CHECKING

from fairmon.config import Monitor
from fairmon.monitoring.clock import show_window

if TYPE_CHECKING:
    from fairmon.incidents.incident import Incident


def describe(incident: "Incident", monitor: Monitor, figures: bool) -> str:
    version = f" under model {incident.model_version}" if incident.model_version else ""
    since = f"{incident.check_name} for {incident.group}{version}. Since about {show_window(incident.onset_window, monitor)}"
    if not figures:
        return f"{since}, it is beyond the tolerance."
    expected = "everyone's at the same score" if monitor.raw_score else "their scores"
    return f"{since}, outcomes run {incident.direction} {expected} by {incident.observed:.3f}."


def next_step(incident: "Incident", monitor: Monitor) -> str:
    return "Look for a change in the group's inputs or labels at that time. If the data is right, retrain."
