"""The table `score_totals`."""

from fairmon.config import Monitor
from fairmon.monitor.stored_rows import StoredRows
from fairmon.store.private import Store

TABLE = "score_totals"


def is_kept(monitor: Monitor) -> bool:
    return False


def save(store: Store, stored: StoredRows) -> None:
    raise NotImplementedError
