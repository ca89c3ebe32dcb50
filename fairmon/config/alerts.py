"""The table [monitors.NAME.alerts]."""

import re
from dataclasses import dataclass

from fairmon.config.declaration import option
from fairmon.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Alerts:
    """Where a monitor's alerts go."""

    urls: tuple[str, ...] = option((), 'Apprise URLs, such as "slack://..." or "${SLACK_URL}".', is_secret=True)
    prometheus_dir: str | None = option(None, "The folder that node_exporter's textfile collector reads.")

    def __post_init__(self) -> None:
        for number, url in enumerate(self.urls, 1):
            if not re.match(r"\s*(\w+://|\$\{\w+\})", url):
                raise InputError(
                    f'alerts.urls: URL {number} must start with a service, as in "slack://", or with a ${{VARIABLE}}.'
                )
