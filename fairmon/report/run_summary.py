"""A run in plain words."""

from dataclasses import dataclass, field
from typing import Any

from fairmon.config import Monitor
from fairmon.config.clock import show_window
from fairmon.errors import FairmonError
from fairmon.incidents.alerts.actions import Standing
from fairmon.incidents.update import IncidentChanges
from fairmon.report.model_summary import describe_model
from fairmon.report.terminal import paragraph
from fairmon.text import plural

_MOST_PAST_INCIDENTS = 5


@dataclass(frozen=True, repr=False)
class RunSummary:
    name: str
    monitor: Monitor
    incidents: IncidentChanges
    standings: list[Standing]
    lines: list[str]
    faults: list[FairmonError]
    models: list[dict[str, Any]] = field(default_factory=list)

    def __repr__(self) -> str:
        # The monitor's settings may hold secrets.
        return f"<RunSummary {self.name}: {self.headline}>"

    @property
    def n_alarming(self) -> int:
        """Incidents that are open, and neither muted nor accepted."""
        return sum(standing.is_alarming for standing in self.standings)

    @property
    def exit_status(self) -> int:
        return max([min(self.n_alarming, 1), *(fault.exit_status for fault in self.faults)])

    @property
    def headline(self) -> str:
        states = [standing.state for standing in self.standings]
        quiet = [plural(states.count(state), f"{state} incident") for state in ("muted", "accepted") if state in states]
        alarming = [plural(self.n_alarming, "open incident")] if self.n_alarming else []
        return ", ".join(alarming + quiet) or "no open incident"


def describe_run(run: RunSummary) -> str:
    monitor, incidents = run.monitor, run.incidents
    opened = {incident.incident_id for incident in incidents.opened}
    lines = []
    for standing in run.standings:
        incident = standing.incident
        if incident.resolved_window:
            continue
        state = "opened" if incident.incident_id in opened else "still open" if standing.is_alarming else standing.state
        parts = [f"Incident {incident.incident_id} {state}: {incident.describe(monitor)}"]
        parts += [f"It explains {plural(len(incident.explains), 'overlapping group')}."] if incident.explains else []
        parts += [f"Next: {incident.next_step(monitor)}"] if state == "opened" else []
        parts += [standing.action.describe()] if standing.action else []
        lines.append(" ".join(parts))
    for incident in incidents.resolved[-_MOST_PAST_INCIDENTS:]:
        assert incident.resolved_window
        lines.append(
            f"Incident {incident.incident_id} resolved ({incident.resolution}) in the {monitor.window} of "
            f"{show_window(incident.resolved_window, monitor)}: {incident.check_name} for {incident.group}."
        )
    if (earlier := len(incidents.resolved) - _MOST_PAST_INCIDENTS) > 0:
        lines.append(f"{plural(earlier, 'earlier incident')} resolved too: see `fairmon incidents --all`.")
    lines += [
        f"Incident {incident.incident_id} withdrawn: the data and settings no longer show it ({incident.group})."
        for incident in incidents.withdrawn
    ]
    for model in run.models:
        lines += describe_model(model)
    lines += run.lines
    return "\n".join([f"{run.name}: {run.headline}.", *(paragraph(line, indent=2, hanging=2) for line in lines)])
