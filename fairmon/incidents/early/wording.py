"""The watch `early_calibration`: its incidents in plain words. This module is light on imports."""

from fairmon.auditing.group_words import people
from fairmon.config import Monitor
from fairmon.config.clock import show_window
from fairmon.config.terms import percent
from fairmon.incidents.incident import Incident


def harm(incident: Incident, monitor: Monitor, *, figures: bool, past: bool) -> str:
    who = people(incident.attributes, incident.group_values)
    what = monitor.terms.score_harm(who, incident.direction if figures else None, past=past)
    return f"early labels {'suggested' if past else 'suggest'} that {what}"


def details(incident: Incident, monitor: Monitor, *, figures: bool, interval: bool) -> str:
    sentences, is_over = [], bool(incident.resolved_window)
    if figures and incident.group_rate in (0, 1):
        sentences.append("At the usual timing, no outcome rate would give these labels, so the timing is in doubt.")
    elif figures and incident.group_rate is not None and incident.compared_rate is not None:
        rates = f"{percent(incident.group_rate)} {monitor.terms.had(1)}, against {percent(incident.compared_rate)}"
        pace = "that pace" if is_over else "this pace"
        sentences.append(f"At {pace}, complete labels would show that {rates} predicted.")
        if interval:
            sentences.append(
                f"That is an estimated gap of {incident.observed:.3f} (99% interval {incident.observed_low:.3f} to "
                f"{incident.observed_high:.3f}; tolerance {incident.tolerance:.3g})."
            )
    if not is_over:
        sentences.append("This is an early warning: a change in how soon labels come would look the same.")
    return " ".join(sentences)


def next_step(incident: Incident, monitor: Monitor) -> str:
    onset = incident.onset_window
    due = onset + monitor.window_length + monitor.delay if monitor.delay else onset
    return (
        f"Check whether outcomes are recorded sooner or later than before. If not, look for a change in the model or "
        f"the group's inputs around {show_window(onset, monitor)}. Complete labels will confirm or withdraw the "
        f"warning, from about {due:%Y-%m-%d} on. It starts no retraining."
    )
