"""The retraining flow."""

from pathlib import Path
from typing import Any

from prefect import flow

from fairmon.config import load_project
from fairmon.flows.redaction import redacted_errors
from fairmon.flows.stopping import signals_kept


@flow(name="fairmon-retrain", flow_run_name="{monitor}", persist_result=False)
def retrain_flow(config: Path, monitor: str) -> list[dict[str, Any]]:
    """Fit and judge models for a monitor's open incidents. The result is the rows of `models` that changed.

    A failure is recorded in `retrainings`, and raised when everything else is done.
    """
    from fairmon.registry.retraining.retrain import retrain

    with redacted_errors(), signals_kept():
        outcome = retrain(load_project(config), monitor)
        if outcome.faults:
            raise outcome.faults[0]
    return outcome.models
