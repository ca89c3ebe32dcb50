"""The retraining flow."""

from pathlib import Path
from typing import Any

from prefect import flow

from fairmon.config import load_project
from fairmon.incidents.update import stored_incidents
from fairmon.monitoring.clock import local_now
from fairmon.store.private import open_store
from fairmon.store.published import publish


@flow(name="fairmon-retrain", flow_run_name="{monitor}", persist_result=False)
def retrain_flow(config: Path, monitor: str) -> list[dict[str, Any]]:
    """Fit and judge models for a monitor's open incidents. The result is the rows of `models` that changed."""
    from fairmon.retraining.retrain import retrain_for

    project = load_project(config)
    settings = project.monitor(monitor)
    with open_store(project.store, monitor) as store:
        incidents = [incident for incident in stored_incidents(store) if incident.resolved_window is None]
        models = list(retrain_for(store, settings, incidents, local_now(settings)))
        if models:
            publish(store.connection, store.folder)
    return [model | {"artifact": project.store / model["artifact"]} for model in models]
