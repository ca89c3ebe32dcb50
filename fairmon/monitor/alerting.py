"""The steps that tell people, after an audit and after retraining."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from pydantic import TypeAdapter

from fairmon.auditing.verdicts.verdict import FAIL, Cause
from fairmon.config import Project
from fairmon.config.class_specs import checks_in_use
from fairmon.config.clock import local_now
from fairmon.config.watch import LABELS_STOPPED
from fairmon.errors import FairmonError
from fairmon.incidents.alerts.actions import stored_standings
from fairmon.incidents.alerts.delivery import Delivery, deliver
from fairmon.incidents.alerts.faults import cause_of, fault_alert, queue_alarm, queue_failure, queue_recovery
from fairmon.incidents.alerts.message import compose
from fairmon.incidents.alerts.model_notices import queue_model_alerts
from fairmon.incidents.alerts.notices import IncidentAlert, Notices
from fairmon.incidents.alerts.outbox import NOT_SENT, Outbox
from fairmon.incidents.alerts.sharing import SHARED_FOLDER, SharedFaults
from fairmon.incidents.alerts.subgroups import note_accepted_subgroups
from fairmon.incidents.incident import stored_incidents
from fairmon.monitor.blind_spots import NO_LABELS, STALE_LABELS, TOO_FEW_ROWS, BlindSpot
from fairmon.monitor.last_run import COMPLETED, PARTIAL, forget_unpublished_failure, record_run_end
from fairmon.monitor.prometheus import remove_stale_files
from fairmon.monitor.recent_verdict import RecentVerdict, describe_failing, without_incident
from fairmon.monitor.renames import possible_renames
from fairmon.monitor.run import MonitorRun
from fairmon.store.exports import update_copies
from fairmon.store.layout import STORE_FILE, monitors_with
from fairmon.store.private import open_store
from fairmon.store.published import open_published, publish
from fairmon.store.tables import MonitorTables
from fairmon.text import listing

# A run that adds more windows than this is reading history.
_MOST_NEW_WINDOWS = 2
_MOST_CAUSES = 5
_HEAD_START = timedelta(days=7)
_FAILING_SINCE = TypeAdapter(dict[str, datetime])


class AuditAlerts:
    """One run's alerts. Call `queue` in the run's transaction, then `deliver`, and `conclude` once it has published."""

    def __init__(self, run: MonitorRun) -> None:
        self.run, self.store = run, run.store
        shared = SharedFaults(run.store.folder / SHARED_FOLDER, run.store.monitor, len(run.project.names) > 1)
        self.outbox = Outbox(run.store, run.monitor.alerts.urls, run.now, shared)
        self.delivery = Delivery(self.outbox)
        self.news: list[IncidentAlert] = []
        note_accepted_subgroups(self.store, run.now)
        # The first release stored windows, but no assessment.
        is_upgrade = "SELECT EXISTS (FROM own(windows)) AND NOT EXISTS (FROM own(recent_verdicts))"
        self._is_upgrade: bool = self.store.value(is_upgrade)

    def queue(self) -> None:
        store, run = self.store, self.run
        self.delivery.notes += remove_stale_files(run.project, store.monitor)
        n_windows_before = store.value("SELECT n_windows FROM own(last_runs)")
        n_windows = store.value("SELECT count(DISTINCT window_start) FROM own(windows)")
        is_backfill = n_windows_before is None or n_windows - n_windows_before > _MOST_NEW_WINDOWS
        self.outbox.follow_urls()
        notices = Notices(self.outbox, run.monitor)
        self.news = notices.queue(is_backfill=is_backfill)
        self._note_run(n_windows)
        self._queue_faults()
        self._queue_blindness()
        self._queue_failing_verdicts()
        queue_model_alerts(self.outbox)
        if run.monitor.retrain is None or all(s.state == "resolved" for s in stored_standings(store, run.now)):
            queue_recovery(self.outbox, "retraining", is_moot=True)
        self._queue_possible_renames()
        notices.catch_up()

    def deliver(self) -> None:
        self.delivery.send_waiting()

    def conclude(self, publish_again: Callable[[], None] | None = None) -> bool:
        """Only now is it known whether the whole run worked. The result is whether that was news, and is published."""
        store, n_added = self.store, self.outbox.n_added
        with store.transaction():
            is_revised = self._queue_faults()
            if not self.run.faults:
                queue_recovery(self.outbox, "run")
        if is_news := is_revised or self.outbox.n_added > n_added:
            self.deliver()
            (publish_again or self.run.publish)()
        forget_unpublished_failure(store.folder, store.monitor)
        return is_news

    def _note_run(self, n_windows: int) -> None:
        now = local_now(self.run.monitor)
        record_run_end(self.store, ended_at=now, outcome=COMPLETED, cause=None, published_at=now, n_windows=n_windows)

    def _queue_faults(self) -> bool:
        """The result is whether they change the run's outcome."""
        if not (causes := [cause_of(fault, self.run.monitor) for fault in self.run.faults]):
            return False
        queue_failure(self.outbox, "run", PARTIAL, causes)
        text = listing(causes, _MOST_CAUSES, str, " ")
        is_revised: bool = text != self.store.value("SELECT cause FROM own(last_runs)")
        record_run_end(self.store, outcome=PARTIAL, cause=text)
        return is_revised

    def _queue_blindness(self) -> None:
        """Low traffic comes and goes, and held windows and labels that stop have an incident of their own."""
        if not (spots := self.store.read(BlindSpot, "blind_spots", "WHERE is_blinding")):
            queue_recovery(self.outbox, "watch")
            return
        unsaid = {TOO_FEW_ROWS, NO_LABELS, Cause.HELD}
        if any(i.check_name == LABELS_STOPPED and not i.resolved_window for i in stored_incidents(self.store)):
            unsaid.add(STALE_LABELS)
        self._queue_alarm("watch", "blind", [(spot.cause, spot.text) for spot in spots if spot.cause not in unsaid])

    def _queue_failing_verdicts(self) -> None:
        """A check that has a detector leaves it a week to open an incident, since a month's verdict errs more often."""
        store, failing = self.store, self.store.read(RecentVerdict, "recent_verdicts", f"WHERE status = '{FAIL}'")
        failing = without_incident(failing, stored_standings(store, self.run.now))
        before = _FAILING_SINCE.validate_json(store.setting("failing since") or "{}")
        since = {v.check_name: before.get(v.check_name, v.last_window) for v in failing}
        store.replace_setting("failing since", _FAILING_SINCE.dump_json(since).decode())
        if not failing:
            queue_recovery(self.outbox, "verdicts", is_moot=True)
        watched = checks_in_use(self.run.monitor)
        due = [v for v in failing if v.check_name not in watched or v.last_window - since[v.check_name] >= _HEAD_START]
        self._queue_alarm("verdicts", "failing", list(describe_failing(due, self.run.monitor).items()))

    def _queue_alarm(self, subject: str, outcome: str, causes: list[tuple[str, str]]) -> None:
        """`causes` are names with their texts. What an upgrade finds was so before, and pages nobody."""
        if not causes:
            return
        outbox = self.outbox
        alert = fault_alert(self.store.monitor, subject, outcome, [text for _, text in causes], outbox.now)
        queue_alarm(outbox, replace(alert, causes=[name for name, _ in causes]))
        for receiver in outbox.receivers if self._is_upgrade else ():
            outbox.note_failure(alert, receiver, "It was so before fairmon was upgraded.", NOT_SENT)

    def _queue_possible_renames(self) -> None:
        store, project = self.store, self.run.project
        if set(monitors_with(store.folder, STORE_FILE)) <= set(project.names):
            return
        texts: list[str] = []
        # A published file that is missing or damaged is made whole by this run, for the next.
        with suppress(FairmonError), open_published(store.folder) as published:
            renames = possible_renames(MonitorTables.published(published, store.monitor), project)
            texts = [r.text for r in renames if r.has_answers and r.earlier_name != self.run.monitor.renamed_from]
        if texts and not store.value("SELECT count(*) FROM own(alerts) WHERE subject = 'name'"):
            self.outbox.add(compose(store.monitor, "name", "renamed", "was it renamed?", texts, self.outbox.now))


def send_model_alerts(project: Project, name: str, error: Exception | None = None) -> list[FairmonError]:
    """Tell and publish what happened to models, and the `error` that ended retraining, if one did."""
    monitor, faults = project.monitor(name), []
    with open_store(project.store, name) as store:
        outbox = Outbox(store, monitor.alerts.urls, local_now(monitor))
        with store.transaction():
            queue_model_alerts(outbox, [cause_of(error, monitor)] if error else [])
        if outbox.n_added:
            faults = deliver(outbox)
            publish(store.connection, store.folder)
    return faults + update_copies(project)
