"""Retrained models: their records, cards and files, and the call that serves one."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fairmon.registry.serving import ServedModel, load_promoted, promoted_version

__all__ = ["ServedModel", "load_promoted", "promoted_version"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that listing models needs no pandas.
    if name in __all__:
        return getattr(import_module("fairmon.registry.serving"), name)
    raise AttributeError(f"module 'fairmon.registry' has no attribute {name!r}")
