"""The watch `input_shift`: its incidents."""

from collections.abc import Sequence
from datetime import datetime

from fairmon.config import Monitor
from fairmon.incidents.incident import Incident
from fairmon.store.private import Store


def input_shifts(store: Store, monitor: Monitor, stored: Sequence[Incident], now: datetime) -> list[Incident]:
    return []
