"""What a run leaves in Prefect: an artifact, and an event for each change to an incident."""

from pathlib import Path

from prefect.artifacts import create_markdown_artifact
from prefect.events import emit_event
from slugify import slugify

from fairmon.config import Project
from fairmon.config.clock import local_now
from fairmon.incidents.alerts.message import Alert
from fairmon.incidents.alerts.text import fingerprint, inert
from fairmon.incidents.incident import Incident
from fairmon.monitor.health import read_health
from fairmon.report.status_markdown import health_markdown
from fairmon.store.published import open_published


def slug(name: str, place: Path | str) -> str:
    """A monitor's name in the letters that Prefect allows everywhere. `place` tells apart those of one name."""
    return slugify(f"{name} {fingerprint(place, name, length=6)}")


def leave_artifact(project: Project, name: str) -> None:
    monitor = project.monitor(name)
    with open_published(project.store) as published:
        health = read_health(published, name, monitor, local_now(monitor))
    create_markdown_artifact(health_markdown(health), key=f"fairmon-{slug(name, project.store)}")


def emit_events(name: str, news: list[tuple[Alert, Incident]]) -> None:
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
                "check_name": incident.check_name,
                "group": inert(incident.group),
                "text": alert.body,
            },
        )
