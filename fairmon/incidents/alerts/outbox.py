"""Alerts wait in the store until each receiver has accepted them."""

import json
from collections.abc import Iterable
from dataclasses import asdict, fields
from datetime import datetime

from fairmon.config import Monitor
from fairmon.errors import FairmonError, InputError, OperationalError
from fairmon.incidents.alerts.message import Alert
from fairmon.incidents.alerts.receivers import Receiver, receivers_of
from fairmon.store.private import Store
from fairmon.text import plural

_COLUMNS = ", ".join(column.name for column in fields(Alert))
# Each try at a receiver that is down can take a timeout.
_MOST_FAILURES_A_RUN = 3


class Outbox:
    def __init__(self, store: Store, monitor: Monitor, now: datetime) -> None:
        self.store, self.monitor, self.now = store, monitor, now
        self.receivers = receivers_of(store.monitor, monitor)
        self.n_delivered = 0
        self.has_changed = False

    def history(self) -> dict[str, list[Alert]]:
        """Each subject's alerts, oldest first."""
        found: dict[str, list[Alert]] = {}
        for row in self.store.records(f"SELECT {_COLUMNS} FROM alerts WHERE monitor = $monitor ORDER BY number"):
            found.setdefault(row["subject"], []).append(Alert(**row))
        return found

    def add(self, alert: Alert, to: Iterable[Receiver] | None = None) -> None:
        """Put an alert on record, and address it: by default to everyone, unless a summary stands for it."""
        values = asdict(alert)
        self.store.execute(
            "INSERT INTO alerts BY NAME SELECT $monitor AS monitor, count(*) + 1 AS number, "
            f"{', '.join(f'${name} AS {name}' for name in values)} FROM alerts WHERE monitor = $monitor",
            **values,
        )
        self.has_changed = True
        if not alert.summary_id:
            self.address(alert, self.receivers if to is None else to)
        elif alert.kind in ("resolved", "withdrawn"):
            # A summary would leave the incident's own page open.
            self.address(alert, [receiver for receiver in self.receivers if receiver.keeps_pages])

    def address(self, alert: Alert, to: Iterable[Receiver]) -> None:
        for receiver in to:
            self.store.execute(
                "INSERT INTO outbox SELECT $monitor, $id, $key, $name, 'waiting', 0, NULL, NULL WHERE NOT EXISTS "
                "(FROM outbox WHERE monitor = $monitor AND alert_id = $id AND receiver_key = $key)",
                id=alert.alert_id,
                key=receiver.key,
                name=receiver.name,
            )
            self.has_changed = True

    def enrol(self) -> list[Receiver]:
        """Follow changes to the list of URLs, and return those that are new."""
        keys = [receiver.key for receiver in self.receivers]
        known = json.loads(self.store.replace_setting("receivers", json.dumps(keys)) or "[]")
        if keys != known:
            self.store.execute(
                "UPDATE outbox SET status = if(list_contains($keys, receiver_key), 'waiting', 'URL removed') "
                "WHERE monitor = $monitor AND status != 'delivered'",
                keys=keys,
            )
            self.has_changed = True
        return [receiver for receiver in self.receivers if receiver.key not in known]

    def deliver(self) -> list[FairmonError]:
        """Send what is waiting. Call it outside a transaction, so that each delivery is recorded at once."""
        return [fault for receiver in self.receivers if (fault := self._deliver_to(receiver))]

    def _deliver_to(self, receiver: Receiver) -> FairmonError | None:
        try:
            # Even with nothing to send: a wrong URL should come to light before an incident does.
            _ = receiver.service
        except InputError as error:
            return error
        waiting = self.store.records(
            f"SELECT {_COLUMNS} FROM alerts JOIN outbox USING (monitor, alert_id) "
            "WHERE monitor = $monitor AND receiver_key = $key AND status = 'waiting' ORDER BY number",
            key=receiver.key,
        )
        held_up: dict[str, str] = {}
        n_left = len(waiting)
        for alert in (Alert(**row) for row in waiting):
            # An all-clear must not overtake its alarm.
            if alert.subject in held_up or len(held_up) == _MOST_FAILURES_A_RUN:
                continue
            try:
                receiver.send(alert)
            except OperationalError as error:
                held_up[alert.subject] = str(error)
            else:
                self.n_delivered, n_left = self.n_delivered + 1, n_left - 1
            self._note_attempt(alert, receiver, held_up.get(alert.subject))
        if not held_up:
            return None
        return OperationalError(
            f"{plural(n_left, 'alert')} did not get to {receiver.name}. {next(iter(held_up.values()))} "
            "The next run tries again."
        )

    def _note_attempt(self, alert: Alert, receiver: Receiver, error: str | None) -> None:
        self.store.execute(
            "UPDATE outbox SET status = $status, attempts = attempts + 1, attempted_at = $now, error = $error "
            "WHERE monitor = $monitor AND alert_id = $id AND receiver_key = $key",
            status="waiting" if error else "delivered",
            now=self.now,
            error=error,
            id=alert.alert_id,
            key=receiver.key,
        )
        self.has_changed = True
