"""Services that hold a page open until they are told to close it."""

from copy import copy
from dataclasses import dataclass, replace
from urllib.parse import quote

from fairmon.incidents.alerts.message import Alert
from fairmon.incidents.alerts.receivers import NotDelivered, Receiver, Service, notify

# Each Apprise plugin that can page, and its attribute for the key that tells one page from another.
KEY_ATTRIBUTES = {
    "pagerduty": "dedup",
    "opsgenie": "alias",
    "jira": "alias",
    "splunk": "entity_id",
    "firehydrant": "dedup",
    "goalert": "dedup",
    "ilert": "dedup",
    "incidentio": "dedup",
    "opsimate": "dedup",
    "pagertree": "thirdparty",
    "signl4": "external_id",
    "squadcast": "dedup",
    "teampager": "dedup",
}
_ATLASSIAN = ("opsgenie", "jira")


@dataclass(frozen=True)
class Pager:
    plugin: str
    service: Service

    @classmethod
    def of(cls, receiver: Receiver) -> "Pager | None":
        plugin = type(receiver.service).__module__.removeprefix("apprise.plugins.")
        return cls(plugin, receiver.service) if plugin in KEY_ATTRIBUTES else None

    def open(self, alert: Alert, key: str) -> None:
        service = self._for_page(key)
        if self.plugin in _ATLASSIAN:
            # One request names every responder. A second one under this alias would be dropped as a repeat.
            service.action, service.batch_size = "new", service.default_batch_size
        elif self.plugin != "splunk":  # where `action` chooses how urgent the page is
            service.action = "map"
        notify(service, alert)

    def close(self, alert: Alert, key: str) -> None:
        if self.plugin in _ATLASSIAN:
            self._close_by_alias(alert, key)
            return
        service = self._for_page(key)
        service.action = "recovery" if self.plugin == "splunk" else "map"
        notify(service, replace(alert, kind="resolved"))

    def key_of_first_release(self, recorded: str) -> str | None:
        """The key that fairmon's first release opened a page under. It set one for PagerDuty alone."""
        return recorded if self.plugin == "pagerduty" else getattr(self.service, KEY_ATTRIBUTES[self.plugin])

    def _for_page(self, key: str) -> Service:
        from apprise import OverflowMode

        service = copy(self.service)
        setattr(service, KEY_ATTRIBUTES[self.plugin], key)
        service.overflow_mode = OverflowMode.TRUNCATE
        return service

    def _close_by_alias(self, alert: Alert, alias: str) -> None:
        """Apprise closes only what the same process opened, and otherwise reports success without a request."""
        import requests
        from apprise.plugins.jira import JIRA_API_LOOKUP
        from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP

        service = self.service
        api = (JIRA_API_LOOKUP if self.plugin == "jira" else OPSGENIE_API_LOOKUP)[service.region_name]
        try:
            answer = requests.post(
                f"{api}/{quote(alias, safe='')}/close",
                params={"identifierType": "alias"},
                json={"source": "fairmon", "note": alert.body},
                headers={"Authorization": f"GenieKey {service.apikey}"},
                verify=service.verify_certificate,
                timeout=service.request_timeout,
                allow_redirects=False,
            )
        except requests.RequestException:
            raise NotDelivered from None
        if answer.status_code not in (requests.codes.ok, requests.codes.accepted):
            raise NotDelivered(answer.status_code)
