"""Prefect flows: the order of the stages, with no fairness logic."""

import os

# Prefect reads these once, on import. A user's own choice stands.
for _name, _value in {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}.items():
    os.environ.setdefault(_name, _value)

from fairmon.flows.audit import audit_flow  # noqa: E402
from fairmon.flows.server import prefect_server  # noqa: E402

__all__ = ["audit_flow", "prefect_server"]
