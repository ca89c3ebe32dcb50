"""Windows that lack labels although their label_delay has passed. The labels that are there may be of any kind."""

from collections import deque
from datetime import datetime, timedelta
from math import sqrt

from fairmon.config import Monitor
from fairmon.sql import query
from fairmon.store.private import Store

# With this part of a window's labels missing, all of one class, a perfect model reaches the usual tolerance.
_HARMLESS_LOSS = 0.04
_STANDARD_ERRORS = 3
# The usual share is that of the last eight weeks and two delays, so that a stall, which shows slowly, cannot move it.
_SPAN, _FEWEST_WINDOWS = timedelta(weeks=8), 20
_FEWEST_ROWS = 100


def windows_short_of_labels(store: Store, monitor: Monitor) -> set[datetime]:
    """Those with a labelled share far below that of the mature windows before them, or below the stated one."""
    if monitor.delay is None or monitor.missing_label is not None:
        return set()
    windows = store.tuples(query("labelled_shares"), is_selective=monitor.labels_for_decision is not None)
    if monitor.min_labelled_share is not None:
        return {start for start, _, share, _ in windows if share < monitor.min_labelled_share}
    n_remembered = max((_SPAN + 2 * monitor.delay) // monitor.window_length, _FEWEST_WINDOWS)
    mature: deque[tuple[float, float]] = deque()
    short, usual_rows, usual_labels = set(), 0.0, 0.0
    for start, n_rows, share, is_due in windows:
        if usual_rows >= _FEWEST_ROWS and share < _least_share(usual_labels / usual_rows, n_rows, usual_rows):
            short.add(start)
        elif is_due:
            mature.append((n_rows, share * n_rows))
            old_rows, old_labels = mature.popleft() if len(mature) > n_remembered else (0, 0)
            usual_rows += n_rows - old_rows
            usual_labels += share * n_rows - old_labels
    return short


def _least_share(usual: float, n_rows: float, usual_rows: float) -> float:
    """Labels that are always partial also vary more. So the unlabelled share may double, or the labelled one halve."""
    least = max(usual - (1 - usual) - _HARMLESS_LOSS, usual / 2)
    return least - _STANDARD_ERRORS * sqrt(least * (1 - least) * (1 / n_rows + 1 / usual_rows))
