"""The table [monitors.NAME.alerts]."""

import re
from dataclasses import dataclass

from fairmon.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Alerts:
    urls: tuple[str, ...] = ()
    prometheus_dir: str | None = None

    def __post_init__(self) -> None:
        for number, url in enumerate(self.urls, 1):
            if not re.match(r"\s*(\w+://|\$\{\w+\})", url):
                raise InputError(
                    f'alerts.urls: URL {number} must start with a service, as in "slack://", or with a ${{VARIABLE}}.'
                )
