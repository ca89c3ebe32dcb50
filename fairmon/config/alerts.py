"""The table [monitors.NAME.alerts]."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Alerts:
    urls: tuple[str, ...] = ()
