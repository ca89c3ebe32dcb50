"""Watch production classifiers for unfairness."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fairmon.errors import FairmonError, InputError, OperationalError

if TYPE_CHECKING:
    from fairmon import explain, interventions, metrics
    from fairmon.auditing import AuditResult, audit

__all__ = [
    "AuditResult",
    "FairmonError",
    "InputError",
    "OperationalError",
    "audit",
    "explain",
    "interventions",
    "metrics",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `import fairmon` and `fairmon --help` stay instant.
    if name in ("audit", "AuditResult"):
        return getattr(import_module("fairmon.auditing"), name)
    if name in ("checks", "explain", "flows", "interventions", "metrics", "report", "study"):
        return import_module(f"fairmon.{name}")
    raise AttributeError(f"module 'fairmon' has no attribute {name!r}")
