"""The windows whose rows failed a critical expectation of the monitor's own suite."""

from datetime import datetime

from fairmon.config.suite import CRITICAL
from fairmon.store.tables import MonitorTables

HELD_WINDOWS = (
    f"SELECT DISTINCT window_start FROM own(expectation_results) WHERE NOT success AND severity = '{CRITICAL}'"
)


def held_windows(tables: MonitorTables) -> list[datetime]:
    """Their starts, in order."""
    return sorted(start for (start,) in tables.tuples(HELD_WINDOWS))
