"""The audit flow: logs to metrics, suites, incidents, models and published tables."""

from dataclasses import replace
from pathlib import Path

from prefect import flow, task
from prefect.cache_policies import NO_CACHE

from fairmon.config import load_project
from fairmon.flows.retrain import retrain_flow
from fairmon.incidents.update import IncidentChanges, update_incidents
from fairmon.monitoring.run import MonitorRun, open_run
from fairmon.monitoring.summary import RunSummary
from fairmon.retraining.schedule import retraining_is_due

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


@flow(name="fairmon-audit", flow_run_name="{monitor}", persist_result=False)
def audit_flow(config: Path, monitor: str) -> RunSummary:
    """Bring one monitor of the configuration up to date."""
    with open_run(load_project(config), monitor) as run:
        # One transaction, so that bad input or a crash leaves the store as it was.
        with run.store.transaction():
            load_logs(run)
            compute_windows(run)
            run_suite(run)
            incidents = detect_drift(run)
        # Published first: nobody should wait for a model to learn of an incident.
        publish(run)
        summary, is_due = (
            RunSummary(monitor, run.monitor, incidents, run.describe(), run.faults),
            retraining_is_due(run.store, run.monitor, run.now),
        )
    return replace(summary, models=retrain_flow(config, monitor)) if is_due else summary
