"""Failures of a user's own suite: its incidents."""

from collections.abc import Sequence

from fairmon.config import Monitor
from fairmon.incidents.incident import Incident
from fairmon.store.private import Store


def suite_failures(store: Store, monitor: Monitor, stored: Sequence[Incident]) -> list[Incident]:
    return []
