"""Failures of a user's own suite: its incidents in plain words. This module is light on imports."""

from fairmon.config import Monitor
from fairmon.config.clock import show_window
from fairmon.incidents.incident import Incident

HOLDING = "A window that fails a critical expectation is held: it gives no pass, and no model learns from it."


def harm(incident: Incident, monitor: Monitor, *, figures: bool, past: bool) -> str:
    if not incident.column_name:
        return f"the log {'failed' if past else 'fails'} its suite"
    return f"the values of {incident.column_name} {'failed' if past else 'fail'} the suite"


def details(incident: Incident, monitor: Monitor, *, figures: bool, interval: bool) -> str:
    """The names of expectations are the user's own, and say nothing of any row."""
    return f"What failed: {incident.metric}. {HOLDING}"


def next_step(incident: Incident, monitor: Monitor) -> str:
    return (
        f"Look at the rows of {show_window(incident.onset_window, monitor)}, and see the table expectation_results. "
        "Correct the rows or, if they are right, edit the suite. Accepting the incident releases no window."
    )
