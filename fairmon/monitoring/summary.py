"""A run in plain words."""

from fairmon.monitoring.clock import show_window
from fairmon.monitoring.run import RunSummary
from fairmon.retraining.summary import describe_model
from fairmon.terminal import paragraph, plural
from fairmon.verdicts.verdict import FAIL, INCONCLUSIVE, PASS

_MOST_PAST_INCIDENTS = 5


def describe_run(run: RunSummary) -> str:
    monitor, incidents, loaded = run.monitor, run.incidents, run.loaded
    lines = []
    for incident in incidents.open:
        state = "opened" if incident in incidents.opened else "still open"
        overlap = f" It explains {plural(len(incident.explains), 'overlapping group')}." if incident.explains else ""
        lines.append(f"Incident {incident.incident_id} {state}: {incident.describe(monitor)}{overlap}")
    for incident in incidents.resolved[-_MOST_PAST_INCIDENTS:]:
        assert incident.resolved_window
        lines.append(
            f"Incident {incident.incident_id} resolved ({incident.resolution}) in the {monitor.window} of "
            f"{show_window(incident.resolved_window, monitor)}: {incident.check_name} for {incident.group}."
        )
    if (earlier := len(incidents.resolved) - _MOST_PAST_INCIDENTS) > 0:
        lines.append(f"{plural(earlier, 'earlier incident')} resolved too: see the table incidents.")
    lines += [
        f"Incident {incident.incident_id} withdrawn: the data and settings no longer show it ({incident.group})."
        for incident in incidents.withdrawn
    ]
    for model in run.models:
        lines += describe_model(model)
    repeats = f", of which {loaded.n_repeats:,} repeat an id and count once" if loaded.n_repeats else ""
    lines.append(
        f"Read {plural(loaded.n_rows, 'row')} from {plural(loaded.n_files, 'file')}{repeats}. "
        f"Computed {plural(run.n_computed, 'window')}."
    )
    counts = ", ".join(f"{run.latest_verdicts.get(status, 0):,} {status}" for status in (FAIL, INCONCLUSIVE, PASS))
    lines.append(f"Verdicts in the latest {monitor.window}, {show_window(run.latest_window, monitor)}: {counts}.")
    if run.n_rejected:
        lines.append(f"Left out so far: {plural(run.n_rejected, 'row')} with no score, decision or weight.")
    if run.n_waiting_for_labels:
        advice = "" if monitor.label_delay else " If some never get one, set label_delay."
        lines.append(
            f"Not yet watched for drift: {plural(run.n_waiting_for_labels, 'window')} awaiting labels.{advice}"
        )
    if not monitor.score_check:
        lines.append("Only calibration and predictive parity open incidents, and this monitor checks neither.")
    state = plural(len(incidents.open), "open incident") if incidents.open else "no open incident"
    return "\n".join([f"{run.name}: {state}.", *(paragraph(line, indent=2, hanging=2) for line in lines)])
