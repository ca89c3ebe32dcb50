"""The URLs that alerts go to, through Apprise."""

import logging
import re
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from fairmon.config import Monitor
from fairmon.config.secrets import expand
from fairmon.errors import InputError, OperationalError
from fairmon.incidents.alerts.message import ALARMS, ALL_CLEARS, Alert
from fairmon.incidents.alerts.text import fingerprint

if TYPE_CHECKING:
    from apprise import NotifyBase

_LONGEST_TITLE = 200


@dataclass(frozen=True)
class Receiver:
    monitor: str
    number: int
    template: str

    def __repr__(self) -> str:
        return self.name

    @property
    def key(self) -> str:
        return fingerprint(self.template, length=16)

    @property
    def name(self) -> str:
        """Which URL this is, with nothing that could be secret."""
        start = re.match(r"\w+://|\$\{\w+\}", self.template)
        return f"URL {self.number} ({start[0] if start else '?'})"

    @cached_property
    def service(self) -> "NotifyBase":
        from apprise import Apprise, AppriseAsset

        # Apprise's log can quote a URL, and Prefect may be collecting it.
        logger = logging.getLogger("apprise")
        logger.propagate = False
        logger.setLevel(logging.WARNING)
        # Its default icons are fetched from the web.
        asset = AppriseAsset(app_id="fairmon", app_desc="fairmon", app_url="", image_url_mask="", image_url_logo="")
        try:
            service = Apprise.instantiate(expand(self.template), asset)
        except InputError as error:
            raise InputError(f"alerts.urls: {self.name} cannot be used. {error}") from None
        if service is None:
            raise InputError(
                f"alerts.urls: {self.name} is not a URL that Apprise knows, or lacks a part that its service needs. "
                "A webhook is json://HOST/PATH, or jsons:// with TLS."
            )
        return service

    @property
    def keeps_pages(self) -> bool:
        """Whether the service holds a page open until it is told otherwise."""
        from apprise.plugins.pagerduty import NotifyPagerDuty

        try:
            return isinstance(self.service, NotifyPagerDuty)
        except InputError:
            return False

    def send(self, alert: Alert) -> None:
        """Return once the receiver has accepted the alert."""
        from apprise import Apprise, NotifyFormat, NotifyType, OverflowMode
        from apprise.plugins.pagerduty import NotifyPagerDuty, PagerDutyAction

        service = self.service
        # `optional` would report a failure as a success, and a message that is too long is refused every time.
        service.optional, service.overflow_mode = False, OverflowMode.SPLIT
        if isinstance(service, NotifyPagerDuty):
            # One page for each incident, which its all-clear resolves.
            service.action, service.dedup = PagerDutyAction.MAP, f"fairmon/{self.monitor}/{alert.subject}"
            service.overflow_mode = OverflowMode.TRUNCATE
        urgency = {**dict.fromkeys(ALARMS, NotifyType.FAILURE), **dict.fromkeys(ALL_CLEARS, NotifyType.SUCCESS)}
        result = Apprise(service).notify(
            alert.body,
            alert.title[:_LONGEST_TITLE],
            urgency.get(alert.kind, NotifyType.INFO),
            body_format=NotifyFormat.TEXT,
            log_level=logging.WARNING,
        )
        if not result:
            raise OperationalError(_why(" ".join(entry.message for entry in result.logs())))


def receivers_of(name: str, monitor: Monitor) -> list[Receiver]:
    templates = dict.fromkeys(url.strip() for url in monitor.alerts.urls)
    return [Receiver(name, number, template) for number, template in enumerate(templates, 1)]


def _why(log: str) -> str:
    """In our own words, since a service's may hold a token."""
    if status := re.search(r"error=(\d{3})\b", log):
        return f"It answered with HTTP status {status[1]}."
    return "It could not be reached, or refused the message."
