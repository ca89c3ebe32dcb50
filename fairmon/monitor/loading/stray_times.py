"""A few rows dated long before all others are mistakes. Left in, they would add years of empty windows."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime
from itertools import pairwise

from fairmon.engines.stored.base import RowStorage
from fairmon.engines.stored.parts import Part
from fairmon.store.private import Store

_WINDOWS_IN_A_LONG_GAP = 10_000
_SETTING = "first real window"


def first_real_window(store: Store) -> datetime | None:
    """Predictions before this are rejected."""
    text = store.setting(_SETTING)
    return datetime.fromisoformat(text) if text else None


def find_stray_times(store: Store, rows: RowStorage, touched: Collection[Part], *, afresh: bool) -> bool:
    """Move the first real window if the rows now call for that. The result is whether it moved."""
    monitor, before = rows.monitor, first_real_window(store)
    long_gap = _WINDOWS_IN_A_LONG_GAP * monitor.window_length
    stored = (start for (start,) in store.tuples("SELECT DISTINCT window_start FROM own(window_totals)"))
    starts = sorted({*stored, *(part.window_start for part in touched)})
    has_gap = any(later - start > long_gap for start, later in pairwise(starts))
    if not (afresh or (touched and has_gap)):
        return False
    timed = f"{rows.inside} WHERE time IS NOT NULL"
    sizes = Counter(dict(rows.tuples(f"SELECT {rows.window_start}, count(*) FROM {timed} GROUP BY 1")))
    first, n_before, few = None, 0, max(1, monitor.max_rejected_share * sizes.total())
    for start, later in pairwise(sorted(sizes)):
        n_before += sizes[start]
        if later - start > long_gap and n_before <= few:
            first = later
    store.replace_setting(_SETTING, first.isoformat() if first else "")
    return first != before
