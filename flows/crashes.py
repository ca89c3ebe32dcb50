"""The alarm for a flow run whose process died. Whatever started that process calls these hooks."""

import logging
from pathlib import Path
from typing import Any

from prefect.client.schemas import FlowRun, State

from fairmon.config import load_project
from fairmon.errors import InputError, OperationalError
from fairmon.monitor.alarms import raise_alarm, raise_alarm_for_mistake
from fairmon.monitor.alerting import send_model_alerts

logger = logging.getLogger("fairmon")


def alarm_for_dead_audit(flow: Any, flow_run: FlowRun, state: State[Any]) -> None:
    if error := _death(flow_run, state):
        config, name = Path(flow_run.parameters["config"]), flow_run.parameters["monitor"]
        try:
            raise_alarm(load_project(config), name, error)
        except InputError as mistake:
            raise_alarm_for_mistake(config, [name], mistake)


def alarm_for_dead_retraining(flow: Any, flow_run: FlowRun, state: State[Any]) -> None:
    if error := _death(flow_run, state):
        send_model_alerts(load_project(flow_run.parameters["config"]), flow_run.parameters["monitor"], error)


def _death(flow_run: FlowRun, state: State[Any]) -> OperationalError | None:
    """None if the run was told to stop, which Prefect also calls a crash. Only then does it hold an exception."""
    if isinstance(state.data, BaseException):
        return None
    error = OperationalError(f"A run's process died. {state.message or ''}")
    logger.warning("fairmon: %s: %s", flow_run.parameters["monitor"], error)
    return error
