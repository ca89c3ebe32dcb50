"""When a window's labels are complete."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from fairmon.auditing.verdicts.judge import labelled_decision
from fairmon.config import Monitor
from fairmon.engines.stored.base import RowStorage, timestamp
from fairmon.errors import InputError
from fairmon.monitor.loading.encodings import ValueEncodings
from fairmon.monitor.loading.ledger import Ledger
from fairmon.store.private import Store
from fairmon.text import plural

NEVER = datetime(1900, 1, 1)
_CLOCK_SKEW = timedelta(hours=1)
_DAYS_TO_SEARCH = (2, 16, 128)


def labels_known_until(store: Store, rows: RowStorage, ledger: Ledger, now: datetime, *, is_whole: bool) -> datetime:
    """The time up to which the labels are known. In a feed of events, silence is news only while the feed is alive."""
    if rows.monitor.missing_label is None or "labels" not in rows.monitor.feeds:
        return now
    # An event that cannot be read or matched would count as no event, so until that is mended, time stands still.
    if is_whole:
        store.replace_setting("events until", _reach_of_feed(rows, ledger, now).isoformat())
    return datetime.fromisoformat(store.setting("events until") or NEVER.isoformat())


def _reach_of_feed(rows: RowStorage, ledger: Ledger, now: datetime) -> datetime:
    monitor = rows.monitor
    logged = f"SELECT id, {rows.local_time} AS local_time FROM {rows.inside}"
    logged += f" WHERE time <= {timestamp(now + timedelta(days=1))}"
    # A time that has not come yet is a mistake, and shows nothing about the feed.
    has_come = f"label_time <= {timestamp(now + _CLOCK_SKEW)}"
    end = min(now, max((file.last_time for file in ledger.live("predictions") if file.last_time), default=now))
    # A feed that is alive has events of the latest predictions, so the search starts there.
    for start in (*(end - timedelta(days) for days in _DAYS_TO_SEARCH), NEVER):
        rows.keep("logged", f"{logged} AND time >= {timestamp(start)}")
        events = f"SELECT id, label_time FROM {rows.table('labels')} SEMI JOIN logged USING (id)"
        ((log_end, last_matched, their_last_event),) = rows.tuples(
            "SELECT max(local_time), max(CASE WHEN events.id IS NOT NULL THEN local_time END), "
            f"max(CASE WHEN {has_come} THEN label_time END) "
            f"FROM logged LEFT JOIN ({events}) AS events ON logged.id = events.id"
        )
        if last_matched is not None:
            break
    else:
        return NEVER
    # The latest event may be that of an earlier prediction.
    is_as_late = f"{has_come} AND label_time >= {timestamp(their_last_event or NEVER)}"
    rows.keep("late_events", f"SELECT id, label_time FROM {rows.table('labels')} WHERE {is_as_late}")
    ((last_event,),) = rows.tuples(f"SELECT max(label_time) FROM ({logged}) AS known JOIN late_events USING (id)")
    if last_event is not None:
        return min(now, last_event)
    # With no times of its own, a feed that keeps up with the log is as fresh as its last delivery.
    if log_end - last_matched > max(monitor.window_length, timedelta(days=1)):
        return min(now, last_matched)
    stamps = [file.modified for file in ledger.live("labels") if file.modified]
    delivered = datetime.fromtimestamp(max(stamps), ZoneInfo(monitor.timezone)).replace(tzinfo=None) if stamps else now
    return min(now, max(delivered, last_matched))


def refuse_feed_of_one_class(store: Store, rows: RowStorage, encodings: ValueEncodings) -> None:
    """Such a feed lists events only, and auditing just its rows would find a wildly wrong model."""
    monitor, classes = rows.monitor, set(encodings.labels.values.values())
    if "labels" not in monitor.feeds or monitor.missing_label is not None or len(classes) != 1 or monitor.is_multiclass:
        return
    # Until the delay has passed, one class may simply be the one that arrives first.
    sql = "FROM own(window_totals) WHERE coalesce(labels_complete, true)"
    sql += " AND n_labelled BETWEEN 1 AND n_rows - coalesce(n_treated, 0) - 1"
    if monitor.labels_for_decision is not None:
        sql += " AND (labels_complete OR NOT mature)"
    if store.records(f"{sql} LIMIT 1"):
        (only,) = classes
        raise InputError(
            f"labels: every label is {only}, and other predictions have none. If the feed lists events only, set "
            f'missing_label = {1 - only}, and label_delay to how long an event can take to arrive, such as "30d".'
        )


def describe_labels(store: Store, monitor: Monitor) -> list[str]:
    if not monitor.label:
        return []
    lines, advice = [], "" if monitor.label_delay else " If some never get one, set label_delay."
    if (
        monitor.labels_for_decision is None
        and monitor.has_decision
        and not monitor.treated
        and monitor.task == "binary"
    ):
        states = store.tuples("SELECT state_rows FROM own(group_totals) WHERE attributes = []")
        if (only := labelled_decision(np.array([row[0] for row in states]))) is not None:
            advice = ""
            lines.append(f"Only rows with decision {only} get labels. If that is so, set labels_for_decision = {only}.")
    if waiting := store.value("SELECT count(*) FROM own(window_totals) WHERE NOT mature"):
        lines.append(f"Not yet watched for drift: {plural(waiting, 'window')} awaiting labels.{advice}")
    return lines
