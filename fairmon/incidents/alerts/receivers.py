"""The URLs that alerts go to, through Apprise."""

import logging
import re
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fairmon.config.secrets import expand
from fairmon.errors import InputError, OperationalError
from fairmon.incidents.alerts.message import ALARMS, ALL_CLEARS, Alert
from fairmon.text import fingerprint

# An Apprise plugin. Each has attributes of its own.
Service = Any

_LONGEST_TITLE = 200
# Apprise's 4 s is too short for a cold start, and a receiver that answers late would get the alert on every run.
_ANSWER_SECONDS = 20.0


class NotDelivered(OperationalError):
    """A receiver did not accept an alert. The words are our own, since a service's may hold a token."""

    def __init__(self, http_status: int | None = None) -> None:
        self.http_status = http_status
        if http_status is None:
            super().__init__("It could not be reached, did not answer in time, or refused the message.")
        elif 300 <= http_status < 400:
            super().__init__(
                f"It answered with HTTP status {http_status}, a redirect, as a sign-in page does. "
                "Give the address that takes the alert itself."
            )
        else:
            super().__init__(f"It answered with HTTP status {http_status}.")

    @property
    def is_about_the_message(self) -> bool:
        """Whether the receiver may well accept another."""
        return self.http_status in (400, 413, 422)


@dataclass(frozen=True)
class Receiver:
    number: int
    template: str

    def __repr__(self) -> str:
        return self.name

    @property
    def key(self) -> str:
        return url_key(self.template)

    @property
    def name(self) -> str:
        """Which URL this is, with nothing that could be secret."""
        start = re.match(r"\w+://|\$\{\w+\}", self.template)
        return f"URL {self.number} ({start[0] if start else '?'})"

    @cached_property
    def service(self) -> Service:
        from apprise import Apprise, AppriseAsset, OverflowMode

        # Apprise's log can quote a URL, and Prefect may be collecting it.
        logger = logging.getLogger("apprise")
        logger.propagate = False
        logger.setLevel(logging.WARNING)
        # Its default icons are fetched from the web.
        asset = AppriseAsset(app_id="fairmon", app_desc="fairmon", app_url="", image_url_mask="", image_url_logo="")
        try:
            service = Apprise.instantiate(url := expand(self.template), asset)
        except InputError as error:
            raise InputError(f"alerts.urls: {self.name} cannot be used. {error}") from None
        if service is None:
            raise InputError(
                f"alerts.urls: {self.name} is not a URL that Apprise knows, or lacks a part that its service needs. "
                "A webhook is json://HOST/PATH, or jsons:// with TLS."
            )
        # Either would report a failure as a success: a redirect turns the POST into a GET of some other page.
        service.optional = service.redirects = False
        # A message that is too long would be refused every time.
        service.overflow_mode = OverflowMode.SPLIT
        if "rto=" not in url.lower():
            service.socket_read_timeout = max(service.socket_read_timeout, _ANSWER_SECONDS)
        return service

    def addresses(self) -> dict[str, Service]:
        """The service for each recipient alone, under a hash. Apprise would report one dead address as all dead."""
        from apprise.plugins.email import NotifyEmail

        service = copy(self.service)
        targets = getattr(service, "targets", None)
        if isinstance(service, NotifyEmail):
            copied = sorted((service.cc | service.bcc) - {address for _, address in service.targets})
            targets = service.targets = [*service.targets, *((False, address) for address in copied)]
            service.cc = service.bcc = set()
        # A service that counts more than its targets has other lists too, and each copy would send to those.
        if not isinstance(targets, list) or len(targets) < 2 or len(targets) != len(service):
            return {"": service}
        alone = {}
        for target in targets:
            alone[key := fingerprint(target)] = copy(service)
            alone[key].targets = [target]
        return alone

    def mail_address(self, service: Service) -> str | None:
        """That of one of `addresses`, if the URL spells it out. Variables and other targets may be secret."""
        from apprise.plugins.email import NotifyEmail

        address = service.targets[0][1] if isinstance(service, NotifyEmail) and service.targets else None
        return address if address and address in self.template else None


def url_key(template: str) -> str:
    return fingerprint(template.strip(), length=16)


def receivers_at(urls: Iterable[str]) -> list[Receiver]:
    return [Receiver(number, url) for number, url in enumerate(dict.fromkeys(url.strip() for url in urls), 1)]


def notify(service: Service, alert: Alert) -> None:
    """Return once the service has accepted the alert."""
    from apprise import Apprise, NotifyFormat, NotifyType

    urgency = {**dict.fromkeys(ALARMS, NotifyType.FAILURE), **dict.fromkeys(ALL_CLEARS, NotifyType.SUCCESS)}
    result = Apprise(service).notify(
        alert.body,
        alert.title[:_LONGEST_TITLE],
        urgency.get(alert.kind, NotifyType.INFO),
        body_format=NotifyFormat.TEXT,
        log_level=logging.WARNING,
    )
    if not result:
        status = re.search(r"error=(\d{3})\b", " ".join(entry.message for entry in result.logs()))
        raise NotDelivered(int(status[1]) if status else None)
