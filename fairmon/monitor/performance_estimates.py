"""Each group's estimated error rates, for windows that await labels."""

from datetime import datetime

from fairmon.config import Monitor
from fairmon.store.private import Store


def update_performance_estimates(store: Store, monitor: Monitor, changed_from: datetime | None) -> None:
    return
