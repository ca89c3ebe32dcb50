"""The audit flow: logs to metrics, suites, incidents, alerts, published tables and models."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial, wraps
from pathlib import Path
from typing import Any, TypeVar

from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE

from fairmon.config import Monitor, Project, load_project
from fairmon.errors import FairmonError, InputError, OperationalError
from fairmon.flows.crashes import alarm_for_dead_audit, alarm_for_dead_retraining
from fairmon.flows.outputs import with_published_notes, write_files
from fairmon.flows.part import CURRENT_PART, PartOfProject
from fairmon.flows.records import emit_events, leave_artifact
from fairmon.flows.redaction import redacted_errors, unredacted
from fairmon.flows.retrain import retrain_flow
from fairmon.flows.stopping import signals_kept, time_limit
from fairmon.flows.store_memory import StoreMemory
from fairmon.incidents.alerts.faults import cause_of
from fairmon.incidents.update import IncidentChanges, update_incidents
from fairmon.monitor.alarms import clear_spare_outbox, raise_alarm, raise_alarm_for_killed_run, raise_alarm_for_mistake
from fairmon.monitor.alerting import AuditAlerts, send_model_alerts
from fairmon.monitor.assessment import store_assessment
from fairmon.monitor.contacts import Contact, remember_contacts
from fairmon.monitor.health import Health, read_health
from fairmon.monitor.idle import Lull, store_stamp
from fairmon.monitor.last_run import run_in_progress
from fairmon.monitor.lull import end_of_lull
from fairmon.monitor.run import MonitorRun, open_run
from fairmon.monitor.suite.folder import needs_data_docs
from fairmon.monitor.takeover import take_over_history
from fairmon.registry.retraining.schedule import retraining_is_due
from fairmon.report.run_summary import RunSummary
from fairmon.store.layout import GX_FOLDER
from fairmon.store.published import is_unpublished, mark_unpublished
from fairmon.text import plural

Result = TypeVar("Result")
_OUTPUTS = "outputs"


def _stage(function: Callable[..., Result]) -> Callable[..., Result]:
    """Tasks share one open store, and their results hold figures that must not be written anywhere else."""

    @wraps(function)
    def guarded(run: MonitorRun, *arguments: Any, **named: Any) -> Result:
        with redacted_errors(run.monitor), signals_kept(run.store.connection):
            return function(run, *arguments, **named)

    return task(cache_policy=NO_CACHE, persist_result=False)(guarded)


@_stage
def load_logs(run: MonitorRun) -> None:
    run.load_logs()


@_stage
def compute_windows(run: MonitorRun) -> None:
    run.compute_windows()


@_stage
def run_suite(run: MonitorRun) -> None:
    for monitor, verdicts in run.new_verdicts():
        from fairmon.checks.suites import check_stored_verdicts

        results = check_stored_verdicts(run.store.monitor, monitor, verdicts.to_pandas())
        run.save_suite_results(monitor.class_name, results)


@_stage
def detect_drift(run: MonitorRun) -> IncidentChanges:
    changes = update_incidents(run.store, run.monitor, run.now, run.changed_from)
    store_assessment(run.store, run.monitor, run.now)
    return changes


@_stage
def send_alerts(run: MonitorRun, alerts: AuditAlerts) -> None:
    alerts.deliver()


@_stage
def publish(run: MonitorRun, alerts: AuditAlerts, *, is_left_to_project: bool) -> None:
    store, n_faults = run.store, len(run.faults)
    if is_left_to_project:
        run.release()
        _update_data_docs(run)
        mark_unpublished(store.folder, store.monitor)
        alerts.conclude(publish_again=lambda: None)
        return
    run.publish()
    _update_data_docs(run)
    # Before the run is said to have worked, so that a file which cannot be written raises the alarm.
    _write_files(run)
    store.replace_setting(_OUTPUTS, "failed" if len(run.faults) > n_faults else "written")
    if alerts.conclude():
        _write_files(run)


@flow(name="fairmon-audit", flow_run_name="{monitor}", persist_result=False, on_crashed=[alarm_for_dead_audit])
def audit_flow(config: Path, monitor: str, retrain_deployment: str | None = None) -> RunSummary:
    """Bring one monitor of the configuration up to date.

    When retraining is due, it follows in this run, or else starts a run of `retrain_deployment`.
    """
    with redacted_errors():
        project = _load_or_alarm(config, monitor)
    settings = project.monitor(monitor)
    with redacted_errors(settings):
        try:
            with signals_kept():
                summary, is_due = _audit(project, monitor)
            if is_due and retrain_deployment:
                from prefect.deployments import run_deployment

                run_deployment(retrain_deployment, timeout=0, as_subflow=False)
        except Exception as error:
            raise_alarm(project, monitor, unredacted(error))
            raise
        if is_due and not retrain_deployment:
            models, faults = _retrain(config, project, monitor)
            _log_warnings(faults, settings)
            summary = replace(summary, models=models, faults=_distinct(summary.faults + faults))
        if not summary.is_unpublished:
            summary = with_published_notes(project, summary)
    get_run_logger().info("%s: %s.", monitor, summary.headline)
    return summary


@flow(
    name="fairmon-retraining", flow_run_name="{monitor}", persist_result=False, on_crashed=[alarm_for_dead_retraining]
)
def retraining_flow(config: Path, monitor: str) -> list[dict[str, Any]]:
    """Retrain, and send the alerts that follow. This is the flow to deploy beside `audit_flow`."""
    with redacted_errors():
        models, faults = _retrain(config, _load_or_alarm(config, monitor), monitor)
        if faults:
            raise faults[0]
    return models


@flow(name="fairmon-audit", flow_run_name="nothing new", persist_result=False)
def idle_flow(monitors: list[str]) -> None:
    """One record of all the monitors that a run has passed over."""
    get_run_logger().info("Nothing is new for %s.", plural(len(monitors), "monitor"))


def audit_as_part(part: PartOfProject, name: str) -> RunSummary:
    assert part.project.config
    earlier = CURRENT_PART.set(part)
    try:
        return audit_flow(part.project.config, name)
    finally:
        CURRENT_PART.reset(earlier)


def _load_or_alarm(config: Path, name: str) -> Project:
    if part := CURRENT_PART.get():
        return part.project
    try:
        project = load_project(config)
        remember_contacts(project)
        project.monitor(name)
    except InputError as mistake:
        raise_alarm_for_mistake(Path(config), [name], mistake)
        raise
    return project


def _audit(project: Project, name: str) -> tuple[RunSummary, bool]:
    memory, contact, part = StoreMemory(project, name), Contact.of(project, name), CURRENT_PART.get()
    memory.refuse_fresh_start()
    with (
        open_run(project, name, parsed=part.parsed if part else None) as run,
        _marked_as_running(run, contact),
        time_limit(run, partial(raise_alarm, project, name, is_locked=True)),
    ):
        # If publishing failed last time, only doing it again can earn the all-clear.
        could_publish = not is_unpublished(project.store, name) and run.store.setting(_OUTPUTS) != "failed"
        lines = take_over_history(run.store, project)
        alerts = AuditAlerts(run)
        with signals_kept(run.store.connection):
            run.read_ahead()
        # One transaction, so that bad input or a crash leaves the store as it was.
        with run.store.transaction():
            load_logs(run)
            compute_windows(run)
            run_suite(run)
            incidents = detect_drift(run)
            alerts.queue()
        # Delivery comes first, so that its outcome is published too. Nobody waits for a model to learn of an incident.
        send_alerts(run, alerts)
        is_due = retraining_is_due(run.store, run.monitor, run.now)
        is_left = bool(part and part.publishes_later and could_publish and not is_due)
        publish(run, alerts, is_left_to_project=is_left)
        delivery = alerts.delivery
        faults = [*run.faults, *delivery.faults, *clear_spare_outbox(contact)]
        lines += [*run.describe(), *delivery.notes]
        if delivery.n_delivered:
            lines.append(f"Delivered {plural(delivery.n_delivered, 'alert')}.")
        _log_warnings(faults, run.monitor)
        until = end_of_lull(run.store, run.monitor, run.now) if part and not (faults or is_due) else None
        health = _stored_health(run)
    lull = Lull(run.now, until, store_stamp(project.store, name), part.is_on_users_server) if part and until else None
    memory.remember()
    emit_events(name, alerts.news)
    leave_artifact(project, health)
    return RunSummary(health, incidents, lines, _distinct(faults), is_unpublished=is_left, lull=lull), is_due


def _stored_health(run: MonitorRun) -> Health:
    run.store.execute("CREATE OR REPLACE TEMP VIEW deliveries AS FROM outbox")
    return read_health(run.store, run.project)


def _marked_as_running(run: MonitorRun, contact: Contact) -> AbstractContextManager[None]:
    raise_alarm_for_killed_run(run.store, contact)
    return run_in_progress(run.store.folder, contact.name, run.now)


def _write_files(run: MonitorRun) -> None:
    run.faults += write_files(run.project, [run.store.monitor]).get(run.store.monitor, [])


def _update_data_docs(run: MonitorRun) -> None:
    if needs_data_docs(run.store, run.monitor):
        from fairmon.checks.data_docs import update_data_docs

        try:
            update_data_docs(run.store.own_folder / GX_FOLDER)
        except OperationalError as fault:
            run.faults.append(fault)


def _retrain(config: Path, project: Project, name: str) -> tuple[list[dict[str, Any]], list[FairmonError]]:
    try:
        models = retrain_flow(config, name)
    except Exception as raised:
        error = unredacted(raised)
        fault = OperationalError(f"Retraining failed with {type(error).__name__}: {str(error)!r}")
        return [], [error if isinstance(error, FairmonError) else fault, *send_model_alerts(project, name, error)]
    return models, send_model_alerts(project, name)


def _log_warnings(faults: list[FairmonError], settings: Monitor) -> None:
    for fault in _distinct(faults):
        get_run_logger().warning("%s", cause_of(fault, settings))


def _distinct(faults: list[FairmonError]) -> list[FairmonError]:
    return list({str(fault): fault for fault in faults}.values())
