"""Incidents and the answers to them, for those who may read audit.duckdb."""

from dataclasses import asdict
from typing import Any

from fairmon.config import Monitor
from fairmon.incidents.alerts.actions import Standing
from fairmon.incidents.incident import Incident
from fairmon.incidents.wording import describe, next_step, other_parts
from fairmon.metrics.segments import with_segment_apart
from fairmon.report.page import Item
from fairmon.text import plural


def incident_item(standing: Standing, monitor: Monitor, *, state: str = "", with_advice: bool = False) -> Item:
    incident, lines = standing.incident, other_parts(standing.incident, standing.other_parts, monitor)
    if incident.explains:
        lines.append(f"It explains {plural(len(incident.explains), 'overlapping group')}.")
    if standing.action:
        lines.append(standing.action.describe())
    if with_advice:
        lines.append(f"Next: {next_step(incident, monitor, standing.other_parts)}")
    if not state:
        state = "closed" if incident.resolved_window and not incident.is_all_clear else standing.state
    return Item(f"Incident {incident.incident_id} {state}: {describe(incident, monitor)}", lines)


def _part_document(incident: Incident, monitor: Monitor) -> dict[str, Any]:
    said = {"model_version": incident.model_version or None, "description": describe(incident, monitor)}
    return with_segment_apart(asdict(incident)) | said


def incident_document(standing: Standing, monitor: Monitor) -> dict[str, Any]:
    incident = standing.incident
    return _part_document(incident, monitor) | {
        "other_classes": [p.class_name for p in standing.other_parts if p.class_name != incident.class_name],
        "other_parts": [_part_document(part, monitor) for part in standing.other_parts],
        "state": standing.state,
        "next_step": next_step(incident, monitor, standing.other_parts),
        "action": standing.action and asdict(standing.action),
    }
