"""Watch production classifiers for unfairness."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from fairmon.errors import FairmonError, InputError, OperationalError

if TYPE_CHECKING:
    from fairmon import explain, interventions, metrics, registry, report, study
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
    "registry",
    "report",
    "study",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `import fairmon` and `fairmon --help` stay instant.
    if name in ("audit", "AuditResult"):
        return getattr(import_module("fairmon.auditing"), name)
    if name.isidentifier() and not name.startswith("_") and find_spec(f"fairmon.{name}"):
        return import_module(f"fairmon.{name}")
    raise AttributeError(f"module 'fairmon' has no attribute {name!r}")
