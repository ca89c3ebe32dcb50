"""What pooling needs for a regression monitor: its stored scale, and the tolerance that its windows were judged by."""

from collections.abc import Iterable
from datetime import datetime

import numpy as np

from fairmon.metrics.amounts.scale import AmountScale
from fairmon.metrics.arrays import Floats
from fairmon.store.tables import MonitorTables


def stored_scale(tables: MonitorTables) -> AmountScale | None:
    """Its unit is 1, so that stored sums are in the amount's own units."""
    found = tables.tuples("SELECT origin, edges FROM own(amount_scales)")
    return next((AmountScale(origin, 1.0, tuple(edges)) for origin, edges in found), None)


def stored_tolerances(tables: MonitorTables, windows: Iterable[datetime]) -> Floats:
    """Those of calibration. One freak amount would widen a tolerance that came from a period's own rows."""
    known = dict(tables.tuples("SELECT window_start, max(tolerance) FROM own(windows) GROUP BY ALL"))
    return np.array([known[start] for start in windows], float)
