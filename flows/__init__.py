"""Prefect flows: the order of the stages, with no fairness logic."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# Prefect reads these once, on import. A user's own choice stands.
for _name, _value in {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}.items():
    os.environ.setdefault(_name, _value)

if TYPE_CHECKING:
    from fairmon.flows.audit import audit_flow, retraining_flow
    from fairmon.flows.server import prefect_server
    from fairmon.flows.tasks import CheckFailed, audit_task

__all__ = ["CheckFailed", "audit_flow", "audit_task", "prefect_server", "retraining_flow"]
_MODULES = {
    "CheckFailed": "tasks",
    "audit_flow": "audit",
    "audit_task": "tasks",
    "prefect_server": "server",
    "retraining_flow": "audit",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that a local server can start before anything heavy is imported.
    if name not in _MODULES:
        raise AttributeError(f"module 'fairmon.flows' has no attribute {name!r}")
    return getattr(import_module(f"fairmon.flows.{_MODULES[name]}"), name)
