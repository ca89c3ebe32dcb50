"""The steps of a run that tell people: after an audit, after retraining, and after a failure."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from filelock import Timeout

from fairmon.config import Monitor, Project
from fairmon.config.clock import local_now
from fairmon.errors import FairmonError, OperationalError
from fairmon.incidents.alerts.actions import Standing, read_standings
from fairmon.incidents.alerts.faults import cause_of, fault_alert, queue_faults
from fairmon.incidents.alerts.message import Alert
from fairmon.incidents.alerts.notices import Notices, queue_model_events
from fairmon.incidents.alerts.outbox import Outbox
from fairmon.incidents.alerts.receivers import receivers_of
from fairmon.incidents.alerts.text import fingerprint
from fairmon.incidents.incident import Incident
from fairmon.monitor.run import MonitorRun
from fairmon.store.private import Store, open_store
from fairmon.store.published import AUDIT_FILE, open_published, publish

# A run that adds more windows than this is reading history.
_MOST_NEW_WINDOWS = 2
# Alerts that show that retraining works.
_JUDGED = ("model passed", "model undecided", "model rejected")

_MOST_CAUSES = 5


@dataclass(frozen=True)
class Told:
    standings: list[Standing]
    news: list[tuple[Alert, Incident]]
    n_delivered: int
    faults: list[FairmonError]


def has_store(project: Project) -> bool:
    return (project.store / "store.duckdb").exists()


def note_success(run: MonitorRun) -> bool:
    """Note that the audit got through, and say whether it was a backfill."""
    ((n_windows,),) = run.store.execute(
        "SELECT count(DISTINCT window_start) FROM windows WHERE monitor = $monitor"
    ).fetchall()
    before = run.store.records("FROM last_runs WHERE monitor = $monitor AND n_windows IS NOT NULL")
    causes, now = _causes(run), local_now(run.monitor)
    _note_run(run.store, now, "partial" if causes else "completed", causes, now, n_windows)
    return not before or n_windows - before[0]["n_windows"] > _MOST_NEW_WINDOWS


def tell_of_audit(run: MonitorRun, *, is_backfill: bool) -> Told:
    """Queue and send the alerts for results that are published."""
    store, outbox, causes = run.store, Outbox(run.store, run.monitor, run.now), _causes(run)
    with open_published(store.folder) as published, store.transaction():
        news = Notices(outbox, published).queue(is_backfill=is_backfill)
        queue_faults(outbox, "run", "partial", causes)
        queue_model_events(outbox)
        # Publishing can add a fault of its own.
        is_revised = bool(causes) and store.records(
            "UPDATE last_runs SET outcome = 'partial', cause = $cause "
            "WHERE monitor = $monitor AND outcome = 'completed' RETURNING outcome",
            cause=" ".join(causes[:_MOST_CAUSES]),
        )
    faults = outbox.deliver()
    if outbox.has_changed or is_revised:
        run.publish()
    return Told(read_standings(store.connection, store.monitor, run.now), news, outbox.n_delivered, faults)


def tell_of_models(project: Project, name: str, error: Exception | None = None) -> list[FairmonError]:
    """Send the alerts for what happened to models, and for the `error` that ended retraining, if one did."""
    monitor = project.monitor(name)
    with open_store(project.store, name) as store:
        outbox = Outbox(store, monitor, local_now(monitor))
        with store.transaction():
            said = {alert.kind: alert.alert_id for alert in queue_model_events(outbox)}
            if error:
                queue_faults(outbox, "retraining", "failed", [cause_of(error, monitor)], said.get("model failed"))
            elif judged := next((said[kind] for kind in _JUDGED if kind in said), None):
                queue_faults(outbox, "retraining", "completed", [], judged)
        if not outbox.has_changed:
            return []
        faults = outbox.deliver()
        publish(store.connection, store.folder)
        return faults


def tell_of_failure(project: Project, name: str, error: BaseException, spare_home: Path) -> list[FairmonError]:
    """Raise the alarm from the store, or else from a spare outbox in `spare_home`, or else with no memory at all."""
    monitor = project.monitor(name)
    now, causes = local_now(monitor), [cause_of(error, monitor)]
    spare = _spare(project, name, spare_home)
    # An alarm that began in the spare outbox goes on there, which knows what has been said.
    is_in_spare = spare.exists()
    # Opening would make a store that is gone, and wait once more for one that is locked.
    if has_store(project) and not isinstance(error.__cause__, Timeout):
        with suppress(Exception):
            faults = _record_failure(project.store, name, monitor, causes, with_alarm=not is_in_spare)
            if not is_in_spare:
                return faults
    if monitor.alerts.urls:
        with suppress(Exception):
            return _record_failure(spare, name, monitor, causes, with_alarm=True)
    faults = []
    for receiver in receivers_of(name, monitor):
        try:
            # The same id all day, by which a receiver can drop the repeats.
            receiver.send(fault_alert(name, "run", "failed", causes, datetime.combine(now, datetime.min.time())))
        except FairmonError as fault:
            faults.append(type(fault)(f"The alarm did not get to {receiver.name}. {fault}"))
    return faults


def _record_failure(
    folder: Path, name: str, monitor: Monitor, causes: list[str], *, with_alarm: bool
) -> list[FairmonError]:
    with open_store(folder, name) as store:
        outbox = Outbox(store, monitor, local_now(monitor))
        with store.transaction():
            (last,) = store.records("FROM last_runs WHERE monitor = $monitor") or [{}]
            _note_run(store, outbox.now, "failed", causes, last.get("published_at"), last.get("n_windows"))
            if with_alarm:
                queue_faults(outbox, "run", "failed", causes)
        faults = outbox.deliver()
        # Publishing may be the very thing that fails, and the alarm has been raised.
        with suppress(Exception):
            if (folder / AUDIT_FILE).exists():
                publish(store.connection, folder)
        return faults


def clear_spare(project: Project, name: str, spare_home: Path) -> list[FairmonError]:
    """After a run that worked: follow an alarm from the spare outbox with its all-clear."""
    folder, monitor = _spare(project, name, spare_home), project.monitor(name)
    if not folder.exists():
        return []
    faults = []
    # The full disk that brought it into use may have damaged it, and that must not stop a run.
    with suppress(OperationalError), open_store(folder, name) as store:
        outbox = Outbox(store, monitor, local_now(monitor))
        queue_faults(outbox, "run", "completed", [])
        faults = outbox.deliver()
    if not faults:
        shutil.rmtree(folder)
    return faults


def _spare(project: Project, name: str, home: Path) -> Path:
    return home / "fairmon-outboxes" / fingerprint(project.store, name)


def _causes(run: MonitorRun) -> list[str]:
    return [cause_of(fault, run.monitor) for fault in run.faults]


def _note_run(
    store: Store, now: datetime, outcome: str, causes: list[str], published_at: datetime | None, n_windows: int | None
) -> None:
    store.clear("last_runs")
    store.execute(
        "INSERT INTO last_runs VALUES ($monitor, $now, $outcome, $cause, $published_at, $n_windows)",
        now=now,
        outcome=outcome,
        cause=" ".join(causes[:_MOST_CAUSES]) or None,
        published_at=published_at,
        n_windows=n_windows,
    )
