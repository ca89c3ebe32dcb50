"""Read the stored rows that a retraining needs."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

import numpy as np

from fairmon.config import Monitor
from fairmon.monitor.incident_rows import concatenated, sample_versions, with_predecessor
from fairmon.registry.retraining.rows import StoredHistory
from fairmon.registry.retraining.schedule import TrainingRequest, mature_labels
from fairmon.store.private import Store

# Rows from before the onset are read up to this many, or as many as there are since.
_EARLIER_ROWS = 200_000
# An input may have changed long before the onset, so a sample is drawn from this many rows before those.
_OLDER_ROWS, _OLDER_SAMPLE = 2_000_000, 100_000


def read_history(
    store: Store, monitor: Monitor, request: TrainingRequest, n_since_onset: int, judged_from: datetime | None = None
) -> StoredHistory:
    """The rows from `judged_from` on are sampled on their own, so that they crowd out no training row as they grow."""
    versions = with_predecessor(store, request.model_versions, request.onset)
    start = _earliest_window(store, versions, request.onset, max(n_since_onset, _EARLIER_ROWS))
    sample = partial(sample_versions, store, monitor, with_held=False)
    rows = sample(versions, start=start, end=judged_from)
    if judged_from:
        rows = concatenated([rows, sample([request.model_version], start=judged_from)])
    older_start = _earliest_window(store, _versions_between(store, datetime.min, start), start, _OLDER_ROWS)
    if not (older := _versions_between(store, older_start, start)):
        return StoredHistory(rows, rows[np.zeros(len(rows), bool)])
    return StoredHistory(rows, sample(older, start=older_start, end=start, most=_OLDER_SAMPLE))


def _versions_between(store: Store, start: datetime, end: datetime) -> list[str]:
    sql = "SELECT DISTINCT model_version FROM own(window_totals) WHERE window_start >= $start AND window_start < $end"
    return sorted(version for (version,) in store.tuples(sql, start=start, end=end))


def _earliest_window(store: Store, model_versions: Sequence[str], end: datetime, most: int) -> datetime:
    """From which there are about `most` labels before `end`."""
    start = end
    for window, count in sorted(mature_labels(store, model_versions).items(), reverse=True):
        if window < end and most > 0:
            start, most = window, most - count
    return start
