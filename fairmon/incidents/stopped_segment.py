"""The segment whose labels have stopped, where those of all the others go on."""

from datetime import datetime

from fairmon.config import Monitor
from fairmon.incidents.feeds import LABELS_MISSED
from fairmon.metrics.segments import SEGMENT_MARK, GroupKey
from fairmon.sql import literal, query
from fairmon.store.private import Store

# Of a segment's usual labels: it has stopped with less than the first part, and goes on with the second.
_STOPPED, _GOES_ON = 0.25, 0.9


def lone_stopped_segment(store: Store, monitor: Monitor, onset: datetime, last_overdue: datetime) -> GroupKey:
    """Everyone's key, unless one segment alone lacks labels in the windows between these two, both included."""
    if not monitor.segments:
        return [], []
    sql = query(
        "segment_labels",
        mark=literal(SEGMENT_MARK),
        onset=literal(onset),
        last=literal(last_overdue),
        treated="coalesce(treated_sums[1] + treated_sums[2], 0)" if monitor.treated else "0",
    )
    for attributes, segments in store.tuples(sql):
        short = [each for each in segments if each["found"] < _GOES_ON * each["expected"] - LABELS_MISSED]
        if len(short) == 1 < len(segments) and short[0]["found"] < _STOPPED * short[0]["expected"]:
            return attributes, short[0]["group_values"]
    return [], []
