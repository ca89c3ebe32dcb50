"""A run in plain words."""

from dataclasses import dataclass, field
from typing import Any

from fairmon.config import Monitor
from fairmon.errors import FairmonError
from fairmon.incidents.update import IncidentChanges
from fairmon.monitoring.clock import show_window
from fairmon.retraining.summary import describe_model
from fairmon.terminal import paragraph, plural

_MOST_PAST_INCIDENTS = 5


@dataclass(frozen=True)
class RunSummary:
    name: str
    monitor: Monitor
    incidents: IncidentChanges
    lines: list[str]
    faults: list[FairmonError]
    models: list[dict[str, Any]] = field(default_factory=list)


def describe_run(run: RunSummary) -> str:
    monitor, incidents = run.monitor, run.incidents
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
    lines += run.lines
    state = plural(len(incidents.open), "open incident") if incidents.open else "no open incident"
    return "\n".join([f"{run.name}: {state}.", *(paragraph(line, indent=2, hanging=2) for line in lines)])
