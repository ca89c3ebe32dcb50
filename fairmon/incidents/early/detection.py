"""The watch `early_calibration`: its incidents."""

from collections.abc import Sequence
from datetime import datetime

from fairmon.config import Monitor
from fairmon.incidents.incident import Incident
from fairmon.store.private import Store


def early_warnings(
    store: Store,
    monitor: Monitor,
    stored: Sequence[Incident],
    detected: Sequence[Incident],
    changed_from: datetime | None,
    now: datetime,
) -> list[Incident]:
    return []
