"""The audit flow: logs to metrics, suites, incidents, published tables, alerts and models."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE

from fairmon.config import Project, load_project
from fairmon.errors import FairmonError, OperationalError
from fairmon.flows.alarms import StoreMemory, raise_alarm, spare_home
from fairmon.flows.records import emit_events, leave_artifact
from fairmon.flows.retrain import retrain_flow
from fairmon.incidents.alerts.faults import cause_of
from fairmon.incidents.update import IncidentChanges, update_incidents
from fairmon.monitor.alerting import Told, clear_spare, note_success, tell_of_audit, tell_of_models
from fairmon.monitor.prometheus import write_metrics
from fairmon.monitor.run import MonitorRun, open_run
from fairmon.registry.retraining.schedule import retraining_is_due
from fairmon.report import write_monitor_report
from fairmon.report.run_summary import RunSummary
from fairmon.text import plural

# Tasks share one open store, and their results hold figures that must not be written anywhere else.
_stage = task(cache_policy=NO_CACHE, persist_result=False)


@_stage
def load_logs(run: MonitorRun) -> None:
    run.load_logs()


@_stage
def compute_windows(run: MonitorRun) -> None:
    run.compute_windows()


@_stage
def run_suite(run: MonitorRun) -> None:
    verdicts = run.new_verdicts()
    if len(verdicts):
        from fairmon.checks.suites import check_stored_verdicts

        run.save_suite_results(check_stored_verdicts(run.store.monitor, run.monitor, verdicts.to_pandas()))


@_stage
def detect_drift(run: MonitorRun) -> IncidentChanges:
    return update_incidents(run.store, run.monitor, run.now, run.changed_from)


@_stage
def publish(run: MonitorRun) -> None:
    run.publish()


@_stage
def send_alerts(run: MonitorRun, is_backfill: bool) -> Told:
    return tell_of_audit(run, is_backfill=is_backfill)


@flow(name="fairmon-audit", flow_run_name="{monitor}", persist_result=False)
def audit_flow(config: Path, monitor: str, retrain_deployment: str | None = None) -> RunSummary:
    """Bring one monitor of the configuration up to date.

    When retraining is due, it follows in this run, or else starts a run of `retrain_deployment`.
    """
    project = load_project(config)
    settings = project.monitor(monitor)
    try:
        summary, is_due = _audit(project, monitor)
        if is_due and retrain_deployment:
            from prefect.deployments import run_deployment

            run_deployment(retrain_deployment, timeout=0, as_subflow=False)
    except Exception as error:
        raise_alarm(project, monitor, error)
        raise
    if is_due and not retrain_deployment:
        models, faults = _retrain(config, project, monitor)
        summary = replace(summary, models=models, faults=_distinct(summary.faults + faults))
    logger = get_run_logger()
    logger.info("%s: %s.", monitor, summary.headline)
    for fault in summary.faults:
        logger.warning("%s", cause_of(fault, settings))
    return summary


@flow(name="fairmon-retraining", flow_run_name="{monitor}", persist_result=False)
def retraining_flow(config: Path, monitor: str) -> list[dict[str, Any]]:
    """Retrain, and send the alerts that follow. This is the flow to deploy beside `audit_flow`."""
    models, faults = _retrain(config, load_project(config), monitor)
    if faults:
        raise faults[0]
    return models


def _audit(project: Project, name: str) -> tuple[RunSummary, bool]:
    memory = StoreMemory(project, name)
    memory.refuse_fresh_start()
    with open_run(project, name) as run:
        # One transaction, so that bad input or a crash leaves the store as it was.
        with run.store.transaction():
            load_logs(run)
            compute_windows(run)
            run_suite(run)
            incidents = detect_drift(run)
            is_backfill = note_success(run)
        # Published first, so that whoever is paged finds the incident. Nobody waits for a model to learn of it.
        publish(run)
        faults = clear_spare(project, name, spare_home())
        told = send_alerts(run, is_backfill)
        lines = run.describe() + ([f"Delivered {plural(told.n_delivered, 'alert')}."] if told.n_delivered else [])
        is_due = retraining_is_due(run.store, run.monitor, run.now)
    memory.remember()
    emit_events(name, told.news)
    leave_artifact(project, name)
    faults = [*run.faults, *told.faults, *faults]
    for write in (write_metrics, _write_report):
        try:
            write(project, name)
        except FairmonError as fault:
            faults.append(fault)
    return RunSummary(name, run.monitor, incidents, told.standings, lines, _distinct(faults)), is_due


def _write_report(project: Project, name: str) -> None:
    if path := project.monitor(name).report:
        sharing = [other for other, monitor in project.monitors.items() if monitor.report == path]
        write_monitor_report(project, sharing, project.folder / path)


def _retrain(config: Path, project: Project, name: str) -> tuple[list[dict[str, Any]], list[FairmonError]]:
    try:
        models = retrain_flow(config, name)
    except Exception as error:
        fault = error if isinstance(error, FairmonError) else OperationalError(f"Retraining failed: {error!r}")
        return [], [fault, *tell_of_models(project, name, error)]
    return models, tell_of_models(project, name)


def _distinct(faults: list[FairmonError]) -> list[FairmonError]:
    return list({str(fault): fault for fault in faults}.values())
