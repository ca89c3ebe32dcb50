"""What a run leaves in Prefect: an artifact, and an event for each change to an incident."""

from pathlib import Path

from prefect.artifacts import create_markdown_artifact
from prefect.events import emit_event
from slugify import slugify

from fairmon.config import Project
from fairmon.incidents.alerts.notices import IncidentAlert
from fairmon.incidents.alerts.text import inert
from fairmon.monitor.health import Health
from fairmon.report.artifacts import health_page
from fairmon.text import fingerprint


def slug(name: str, place: Path | str) -> str:
    """A monitor's name in the letters that Prefect allows everywhere. `place` tells apart those of one name."""
    return slugify(f"{name} {fingerprint(place, name, length=6)}")


def leave_artifact(project: Project, health: Health) -> None:
    create_markdown_artifact(health_page(health).markdown(), key=f"fairmon-{slug(health.name, project.store)}")


def emit_events(name: str, news: list[IncidentAlert]) -> None:
    for alert, incident in news:
        emit_event(
            f"fairmon.incident.{alert.kind}",
            {
                "prefect.resource.id": f"fairmon.incident.{incident.incident_id}",
                "prefect.resource.name": alert.title,
                "fairmon.monitor": name,
                "fairmon.check": incident.check_name,
            },
            payload={
                "monitor": name,
                "incident_id": incident.incident_id,
                "part_of": incident.part_of,
                "check_name": incident.check_name,
                "class_name": incident.class_name and inert(incident.class_name),
                "group": inert(incident.group),
                "text": alert.body,
            },
        )
