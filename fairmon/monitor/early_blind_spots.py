"""What this watch cannot see."""

from typing import TYPE_CHECKING

from fairmon.config import Monitor
from fairmon.monitor.blind_spots import BlindSpot

if TYPE_CHECKING:
    from fairmon.store.private import Store


def early_blind_spots(store: "Store", monitor: Monitor) -> list[BlindSpot]:
    return []
