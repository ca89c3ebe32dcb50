"""The table [monitors.NAME.watch]: what opens incidents, beyond the checks."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Watch:
    pass
