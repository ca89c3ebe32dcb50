"""The newest steps, which `input_shift` does not judge while their inputs may still come."""

from datetime import datetime, timedelta
from statistics import median

from fairmon.config import Monitor
from fairmon.config.inputs import input_step, step_length
from fairmon.store.tables import MonitorTables

LONGEST_WAIT = timedelta(days=7)
# Shares of matched rows that differ by less than this are alike.
_SLACK = 0.03
_STEPS_FOR_THE_USUAL = 60


def first_unfinished(monitor: Monitor, now: datetime) -> datetime:
    """Steps that start after this are still too young. A morning is unlike a whole day, and a weekend unlike a week."""
    return now - min(step_length(monitor), timedelta(days=7)) + datetime.resolution


def first_awaiting_features(tables: MonitorTables, monitor: Monitor) -> datetime | None:
    """The first step that the source `features` has yet to catch up with. After a week's wait, rows are missing."""
    if not monitor.features:
        return None
    matched = tables.tuples(
        f"SELECT date_trunc('{input_step(monitor)}', window_start)::TIMESTAMP, sum(n_matched) / sum(n_rows) "
        f"FROM own(join_coverage) WHERE source = 'features' AND n_rows > 0 GROUP BY 1 ORDER BY 1 DESC "
        f"LIMIT {_STEPS_FOR_THE_USUAL}"
    )
    if not matched:
        return None
    usual, best_later, first = median([share for _, share in matched if share] or [1]), 0, None
    for start, share in matched:
        is_overdue = start + step_length(monitor) + LONGEST_WAIT <= matched[0][0] + timedelta(days=1)
        # Once a later step has as many, the rest are not just late.
        if share < usual - _SLACK and not is_overdue and (not best_later or best_later < share - _SLACK):
            first = start
        best_later = max(best_later, share)
    return first
