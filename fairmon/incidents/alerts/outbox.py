"""Alerts wait in the store until each receiver has accepted them."""

import json
from collections.abc import Iterable
from dataclasses import asdict, fields
from datetime import datetime

import pyarrow as pa

from fairmon.incidents.alerts.message import Alert
from fairmon.incidents.alerts.receivers import Receiver, receivers_at
from fairmon.store.private import Store

WAITING, DELIVERED, URL_REMOVED, CLOSE_BY_HAND = "waiting", "delivered", "URL removed", "close by hand"


class Outbox:
    def __init__(self, store: Store, urls: Iterable[str], now: datetime) -> None:
        self.store, self.now = store, now
        self.receivers = receivers_at(urls)
        self.n_added = 0

    def history(self) -> dict[str, list[Alert]]:
        """Each subject's alerts, oldest first."""
        found: dict[str, list[Alert]] = {}
        for alert in self.store.read(Alert, "alerts", "ORDER BY number"):
            found.setdefault(alert.subject, []).append(alert)
        return found

    def add(self, alert: Alert, to: Iterable[Receiver] | None = None) -> None:
        """Put an alert on record, and address it: by default to everyone, unless a summary stands for it."""
        number = self.store.value("SELECT count(*) + 1 FROM own(alerts)")
        self.store.append("alerts", pa.Table.from_pylist([asdict(alert) | {"number": number}]))
        self.n_added += 1
        if not alert.summary_id:
            self.address(alert, self.receivers if to is None else to)

    def address(self, alert: Alert, to: Iterable[Receiver]) -> None:
        for receiver in to:
            self.store.append_query(
                "outbox",
                f"SELECT $id AS alert_id, $key AS receiver_key, $name AS receiver, '{WAITING}' AS status, "
                "0 AS attempts WHERE NOT EXISTS (FROM own(outbox) WHERE alert_id = $id AND receiver_key = $key)",
                id=alert.alert_id,
                key=receiver.key,
                name=receiver.name,
            )

    def unaddress(self, alert: Alert, receiver: Receiver) -> None:
        self.store.clear("outbox", "alert_id = $id AND receiver_key = $key", id=alert.alert_id, key=receiver.key)

    def enrol(self) -> list[Receiver]:
        """Follow changes to the list of URLs, and return those that are new."""
        keys = [receiver.key for receiver in self.receivers]
        known = json.loads(self.store.replace_setting("receivers", json.dumps(keys)) or "[]")
        if keys != known:
            self.store.update(
                "outbox",
                f"status = if(list_contains($keys, receiver_key), '{WAITING}', '{URL_REMOVED}')",
                f"status IN ('{WAITING}', '{URL_REMOVED}')",
                keys=keys,
            )
        return [receiver for receiver in self.receivers if receiver.key not in known]

    def waiting(self, receiver: Receiver, address: str = "") -> list[Alert]:
        """Oldest first. With an `address`, only what that one of the receiver's has not accepted."""
        rows = self.store.records(
            f"SELECT {', '.join(column.name for column in fields(Alert))} FROM own(alerts) JOIN own(outbox) "
            f"USING (alert_id) WHERE receiver_key = $key AND status = '{WAITING}' "
            "AND NOT list_contains(coalesce(accepted_by, []), $address) ORDER BY number",
            key=receiver.key,
            address=address,
        )
        return [Alert(**row) for row in rows]

    def note_acceptance(self, alert: Alert, receiver: Receiver, address: str, n_addresses: int) -> None:
        self._update(alert, receiver, "accepted_by = list_append(coalesce(accepted_by, []), $address)", address=address)
        is_complete = f"len(accepted_by) >= {n_addresses}"
        assignments = f"status = if({is_complete}, '{DELIVERED}', status), error = if({is_complete}, NULL, error)"
        self._update(alert, receiver, assignments)

    def note_attempt(self, alert: Alert, receiver: Receiver) -> None:
        self._update(alert, receiver, "attempts = attempts + 1, attempted_at = $now", now=self.now)

    def note_failure(self, alert: Alert, receiver: Receiver, error: str, status: str = WAITING) -> None:
        self._update(alert, receiver, "error = $error, status = $status", error=error, status=status)

    def _update(self, alert: Alert, receiver: Receiver, assignments: str, **values: object) -> None:
        chosen = "alert_id = $id AND receiver_key = $key"
        self.store.update("outbox", assignments, chosen, id=alert.alert_id, key=receiver.key, **values)
