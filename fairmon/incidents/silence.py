"""Logs and labels that stop. Unlike other incidents, these depend on when data arrived."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from statistics import median
from typing import NamedTuple

from fairmon.config import Monitor
from fairmon.config.watch import LABELS_STOPPED, LOGS_STOPPED
from fairmon.incidents.calendar import Calendar, window_end, window_of
from fairmon.incidents.feeds import LABELS_MISSED, FeedProgress, save_feeds, stored_feeds
from fairmon.incidents.incident import MERGED, NO_LONGER_WATCHED, RESUMED, Incident, stored_incidents
from fairmon.incidents.stopped_segment import lone_stopped_segment
from fairmon.incidents.trickle import without_trickle
from fairmon.store.private import Store

_DAY, _NO_TIME = timedelta(days=1), timedelta(0)
# A log that ends longer ago than this is history.
_HISTORY = timedelta(days=90)
# A feed has stopped when it has missed this many deliveries. It delivers once a day or a window at most.
_DELIVERIES_MISSED = 1.5
# A log that is taken as history is expected to go on once runs on this many later days have looked for more.
_IDLE_DAYS = 2
# Labels may be this late for their label_delay. Without one, they may fall this much further behind than they were.
_LABEL_GRACE, _LABEL_PATIENCE = timedelta(days=2), timedelta(days=7)
# A window's labels have come when it has this part of the usual share.
_LABELS_CAME = 0.25


class _WindowCounts(NamedTuple):
    start: datetime
    n_rows: int
    n_labelled: int
    mature: bool
    n_untreated: int  # no label is awaited for the others


def silences(store: Store, monitor: Monitor, past: Sequence[Incident], now: datetime) -> Iterator[Incident]:
    """Past silences stay on record, and an open one goes on or is resolved. A new one has no id yet."""
    if (watch := _watch(store, monitor, past, now)) is None:
        yield from past
        return
    yield from (incident for incident in past if incident.resolved_window)
    ongoing = {incident.check_name: incident for incident in past if not incident.resolved_window}
    found = {LOGS_STOPPED: watch.logs_stopped(), LABELS_STOPPED: watch.labels_stopped()}
    save_feeds(store, watch.feeds)
    if stopped := found[LABELS_STOPPED]:
        attributes, values = lone_stopped_segment(store, monitor, stopped.onset_window, watch.last_overdue_labels)
        found[LABELS_STOPPED] = replace(stopped, attributes=attributes, group_values=values)
    if found[LOGS_STOPPED] and monitor.watch.logs_stopped and LABELS_STOPPED not in ongoing:
        found[LABELS_STOPPED] = None  # one outage, one page
    for check, incident in found.items():
        is_on = getattr(monitor.watch, check) is not False
        # In history, labels that turn up later never stopped, so that incident is withdrawn and not resolved.
        before = ongoing.get(check) if watch.follows_the_clock or check == LOGS_STOPPED else None
        if incident and is_on and before and before.segment not in (None, incident.segment):
            # One segment's silence has spread. That is news, even to whoever muted it.
            ended = max(incident.opened_window, before.opened_window)
            yield replace(before, resolved_window=ended, resolution=MERGED)
            yield incident
        elif incident and is_on:
            yield before or incident
        elif before:
            ended = max(window_of(now, monitor), before.opened_window)
            resolution = RESUMED if not incident and watch.has_resumed(before) else NO_LONGER_WATCHED
            yield replace(before, resolved_window=ended, resolution=resolution)


def silent_feeds(store: Store, monitor: Monitor, when: datetime) -> tuple[bool, ...]:
    """Whether a run at that time would find the log stopped, and the labels, if nothing arrives. It stores nothing."""
    watch = _watch(store, monitor, stored_incidents(store), when)
    return (bool(watch.logs_stopped()), bool(watch.labels_stopped())) if watch else ()


def _watch(store: Store, monitor: Monitor, past: Sequence[Incident], now: datetime) -> "_FeedWatch | None":
    sql = (
        "SELECT window_start, sum(n_rows)::BIGINT AS n, sum(n_labelled)::BIGINT, "
        # Without a delay, nothing says that a model version with no labels should have any.
        "coalesce(bool_and(mature) FILTER (n_labelled > 0 OR labels_complete NOT NULL), false), "
        "n - coalesce(sum(n_treated), 0)::BIGINT "
        "FROM own(window_totals) WHERE window_start <= $soon GROUP BY ALL HAVING n > 0 ORDER BY ALL"
    )
    # A row with a wrong date, far ahead, is no sign of life.
    windows = [_WindowCounts(*row) for row in store.tuples(sql, soon=now + _DAY)]
    if not windows:
        return None
    stopped = next((i.onset_window for i in past if i.check_name == LOGS_STOPPED and not i.resolved_window), None)
    last_row = window_end(windows[-1].start, monitor)
    traffic = without_trickle({window.start: window.n_rows for window in windows}, monitor, stopped)
    feeds = stored_feeds(store)
    # A run that passed this monitor over found nothing new either.
    last_run = store.value("SELECT arg_max(run_at, run_id) FROM own(runs) WHERE run_at < $now", now=now)
    if last_run and (log := feeds.get(LOGS_STOPPED)):
        for feed in [feed for feed in feeds.values() if feed.checked == log.checked]:
            feed.checked = max(feed.checked, last_run)
    return _FeedWatch(monitor, [window for window in windows if window.start in traffic], feeds, now, last_row)


class _FeedWatch:
    def __init__(
        self,
        monitor: Monitor,
        windows: list[_WindowCounts],
        feeds: dict[str, FeedProgress],
        now: datetime,
        last_row: datetime,
    ) -> None:
        """`last_row` is the end of the newest window with any row, even of a trickle."""
        self.monitor, self.windows, self.feeds, self.now = monitor, windows, feeds, now
        self.end = window_end(windows[-1].start, monitor)
        self.calendar = Calendar([window.start for window in windows], monitor)
        self._is_expected = bool(monitor.schedule or monitor.watch.limit(LOGS_STOPPED))
        self.log = self._follow_log(last_row)
        # Without a delay, a feed that used to label whole windows has stopped when it no longer does.
        mature = [k for k, window in enumerate(windows) if window.mature]
        self._is_usually_whole = monitor.delay is None and bool(mature) and len(mature) > mature[-1] / 2
        self.last_overdue_labels = now  # the newest window whose labels would by themselves count as stopped
        self.follows_the_clock = self.log.is_live or self._is_expected or bool(monitor.watch.limit(LABELS_STOPPED))

    def logs_stopped(self) -> Incident | None:
        limit = self.monitor.watch.limit(LOGS_STOPPED) or self._patience(self.log)
        is_awaited = self.log.is_live or self._is_expected or self.log.idle_days >= _IDLE_DAYS
        if is_awaited and self.log.overdue(self.calendar) > limit:
            return self._incident(LOGS_STOPPED, self.end)
        return None

    def labels_stopped(self) -> Incident | None:
        monitor, stated = self.monitor, self.monitor.watch.limit(LABELS_STOPPED)
        if monitor.label is None:
            return None
        shares = [window.n_labelled / window.n_untreated for window in self.windows if window.n_labelled]
        usual = median(shares) if shares else 1.0

        def without_labels(windows: list[_WindowCounts], *, due: bool) -> list[_WindowCounts]:
            """The last run of them."""
            came = [w.n_labelled >= _LABELS_CAME * usual * w.n_untreated and (w.mature or not due) for w in windows]
            return windows[len(came) - came[::-1].index(True) :] if any(came) else windows

        def are_missed(windows: list[_WindowCounts]) -> bool:
            return usual * sum(window.n_untreated for window in windows) >= LABELS_MISSED

        waiting = without_labels(self.windows, due=self._is_usually_whole)
        feed = self._follow_labels(self.windows[: len(self.windows) - len(waiting)])
        if monitor.delay is not None and (shares or self.log.is_live):
            delay, clock = monitor.delay, self.now if self.log.is_live else min(self.end, self.now)
            late = without_labels([w for w in self.windows if window_end(w.start, monitor) + delay <= clock], due=True)
            grace = stated or max(_DELIVERIES_MISSED * feed.usual_wait, _LABEL_GRACE)
            waited = self.calendar.busy_time(window_end(late[0].start, monitor) + delay, clock) if late else _NO_TIME
            if are_missed(late) and waited > grace:
                self.last_overdue_labels = late[0].start + (waited - grace)
                return self._incident(
                    LABELS_STOPPED, late[0].start, None if self.log.is_live else self.windows[-1].start
                )
        # Without a delay, only the pace of earlier labels says when these are due.
        by_pace = stated or (monitor.delay is None and shares and self.follows_the_clock)
        limit = stated or max(self._patience(feed), _LABEL_PATIENCE)
        if by_pace and are_missed(waiting) and (waited := feed.overdue(self.calendar)) > limit:
            self.last_overdue_labels = waiting[0].start + (waited - limit)
            return self._incident(LABELS_STOPPED, waiting[0].start)
        return None

    def has_resumed(self, incident: Incident) -> bool:
        """Whether anything has arrived since it opened. A longer limit, or no label column, ends an incident too."""
        if incident.check_name == LOGS_STOPPED:
            return self.end > incident.onset_window or self.log.arrived == self.now
        # The few labels that a window had all along are no sign of life.
        is_by_delay = self.monitor.delay is not None and not self.monitor.watch.limit(LABELS_STOPPED)
        must_be_mature = is_by_delay or self._is_usually_whole
        since = (window for window in self.windows if window.start >= incident.onset_window)
        return any(window.n_labelled and (window.mature or not must_be_mature) for window in since)

    def _patience(self, feed: FeedProgress) -> timedelta:
        delivery = max(self.monitor.window_length, _DAY, feed.usual_wait)
        return _DELIVERIES_MISSED * delivery + 2 * self.calendar.usual_pause

    def _follow_log(self, last_row: datetime) -> FeedProgress:
        now, is_recent = self.now, self.now - self.end < _HISTORY
        feed = self.feeds.get(LOGS_STOPPED)
        if feed is None or (self.end < feed.reach and not is_recent):
            self.feeds.clear()  # it may have been pointed at an old log
            # Where rows are expected, or still trickle in, a log that ended weeks ago has stopped already.
            still_trickles = last_row > self.end and now - last_row <= _DELIVERIES_MISSED * _DAY
            is_due = still_trickles or (is_recent and self._is_expected)
            lag = _NO_TIME if is_due else max(now - self.end, _NO_TIME)
            feed = self.feeds[LOGS_STOPPED] = FeedProgress(self.end, 0, now, now, lag, is_live=is_due)
        # A log that is always late is live too, if it keeps pace with the clock.
        keeps_pace = self.end > feed.reach and now - feed.arrived >= (self.end - feed.reach) / 2
        feed.is_live |= is_recent and (keeps_pace or self.calendar.busy_time(self.end, now) <= self._patience(feed))
        # More history is no sign of life in a live log.
        amount = self.windows[-1].n_rows if feed.is_live else sum(window.n_rows for window in self.windows)
        feed.amount = feed.amount or amount
        feed.follow(self.end, amount, now, self.calendar)
        return feed

    def _follow_labels(self, labelled: list[_WindowCounts]) -> FeedProgress:
        reach = window_end(labelled[-1].start, self.monitor) if labelled else self.windows[0].start
        amount = sum(window.n_labelled for window in (labelled[-1:] if self.log.is_live else self.windows))
        first_sight = FeedProgress(reach, amount, self.now, self.now, max(self.now - reach, _NO_TIME))
        feed = self.feeds.setdefault(LABELS_STOPPED, first_sight)
        feed.is_live = self.log.is_live
        feed.follow(reach, amount, self.now, self.calendar)
        return feed

    def _incident(self, check: str, onset: datetime, opened: datetime | None = None) -> Incident:
        opened = opened or window_of(self.now, self.monitor)
        return Incident(kind="silence", check_name=check, onset_window=min(onset, opened), opened_window=opened)
