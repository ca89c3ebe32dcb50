"""Deployments for each monitor, and the runners that start them on schedule."""

import asyncio
import logging
import signal
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect import Flow
from prefect.client.orchestration import get_client
from prefect.client.schemas import FlowRun, State
from prefect.deployments.runner import RunnerDeployment
from prefect.runner import Runner
from prefect.schedules import Cron
from prefect.states import Cancelled
from prefect.types.entrypoint import EntrypointType

from fairmon.config import Monitor, Project, load_project
from fairmon.config.schedule import cron
from fairmon.errors import FairmonError, OperationalError
from fairmon.flows.alarms import raise_alarm
from fairmon.flows.audit import audit_flow, retraining_flow
from fairmon.flows.records import slug
from fairmon.report.model_summary import describe_model
from fairmon.report.run_summary import RunSummary, describe_run
from fairmon.report.terminal import paragraph
from fairmon.text import printable

_POLL_SECONDS = 2
# Long enough for a server to restart.
_HEALTH_CHECK_SECONDS, _MOST_MISSED_CHECKS = 10, 12
logger = logging.getLogger("fairmon")


def _print_outcome(flow: Any, flow_run: FlowRun, state: State[Any]) -> None:
    name, outcome = flow_run.parameters["monitor"], state.result(raise_on_failure=False)
    faults = [outcome] if isinstance(outcome, BaseException) else []
    if isinstance(outcome, RunSummary):
        print(describe_run(outcome), flush=True)
        faults = [*outcome.faults]
    elif isinstance(outcome, list) and outcome:
        lines = (paragraph(line, indent=2, hanging=2) for model in outcome for line in describe_model(model))
        print(f"{name}: retraining.", *lines, sep="\n", flush=True)
    for fault in faults:
        text = str(fault) if isinstance(fault, FairmonError) else repr(fault)
        print(f"fairmon: {name}: {printable(text)}", file=sys.stderr, flush=True)


def _alarm_for_crash(flow: Any, flow_run: FlowRun, state: State[Any]) -> None:
    """The runner calls this for a process that died, and so could not raise the alarm itself."""
    name, error = flow_run.parameters["monitor"], OperationalError(f"A run's process died. {state.message or ''}")
    logger.warning("fairmon: %s: %s", name, error)
    raise_alarm(load_project(flow_run.parameters["config"]), name, error)


def _served(flow: Flow[..., Any]) -> Flow[..., Any]:
    return flow.with_options(on_completion=[_print_outcome], on_failure=[_print_outcome], on_crashed=[_alarm_for_crash])


served_audit, served_retraining = _served(audit_flow), _served(retraining_flow)


def schedule_of(monitor: Monitor) -> str:
    return cron(monitor.schedule or ("5 * * * *" if monitor.window == "hour" else "0 6 * * *"))


async def serve(config: Path, project: Project, names: Sequence[str]) -> None:
    """Run the monitors now, and then on schedule, until SIGTERM or Ctrl-C."""
    # One audit at a time, since they share a store. Retraining has a runner of its own, so no audit waits for it.
    audits, retraining = runners = [Runner(limit=1, query_seconds=_POLL_SECONDS, prefetch_seconds=0) for _ in range(2)]
    for name in names:
        monitor, label = project.monitor(name), slug(name, project.store)
        parameters: dict[str, Any] = {"config": str(config), "monitor": name}
        if monitor.retrain:
            await retraining.aadd_deployment(_deployment("served_retraining", label, parameters))
            parameters = parameters | {"retrain_deployment": f"{retraining_flow.name}/{label}"}
        schedule = Cron(schedule_of(monitor), timezone=monitor.timezone)
        await _catch_up(await audits.aadd_deployment(_deployment("served_audit", label, parameters, schedule=schedule)))
        logger.info("%s runs now, and then at %r (%s).", name, schedule.cron, monitor.timezone)
    await _until_stopped(runners if any(project.monitor(name).retrain for name in names) else [audits])


def _deployment(attribute: str, label: str, parameters: dict[str, Any], **options: Any) -> RunnerDeployment:
    deployment = RunnerDeployment.from_flow(
        globals()[attribute],
        label,
        parameters=parameters,
        tags=["fairmon"],
        entrypoint_type=EntrypointType.MODULE_PATH,
        **options,
    )
    deployment.entrypoint = f"{__name__}.{attribute}"
    return deployment


async def _catch_up(deployment_id: UUID) -> None:
    """One run does the work of all that were missed, since it reads whatever is new."""
    async with get_client() as client:
        while missed := await client.get_scheduled_flow_runs_for_deployments([deployment_id], datetime.now(UTC)):
            for flow_run in missed:
                await client.set_flow_run_state(flow_run.id, Cancelled(message="A later run caught up."), force=True)
        await client.create_flow_run_from_deployment(deployment_id)


async def _until_server_is_lost() -> None:
    """A runner would go on trying for many minutes, and tell nobody."""
    misses = 0
    async with get_client() as client:
        while misses < _MOST_MISSED_CHECKS:
            # The client has slow retries of its own.
            check = asyncio.create_task(client.api_healthcheck())
            await asyncio.sleep(_HEALTH_CHECK_SECONDS)
            misses = 0 if check.done() and check.result() is None else misses + 1
            check.cancel()


async def _until_stopped(runners: Sequence[Runner]) -> None:
    stop = asyncio.Event()
    running = [asyncio.create_task(runner.start()) for runner in runners]
    # Each runner claims SIGTERM for itself as it starts.
    await asyncio.sleep(0)
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    reasons_to_stop = [asyncio.create_task(stop.wait()), asyncio.create_task(_until_server_is_lost())]
    await asyncio.wait([*running, *reasons_to_stop], return_when=asyncio.FIRST_COMPLETED)
    logger.info("Stopping.")
    for runner, task in zip(runners, running, strict=True):
        while not (runner.started or task.done()):
            await asyncio.sleep(0.05)
    await asyncio.gather(*(runner.astop() for runner in runners if runner.started), return_exceptions=True)
    ends = await asyncio.gather(*running, return_exceptions=True)
    if not stop.is_set():
        error = next((end for end in ends if isinstance(end, BaseException)), None)
        raise OperationalError("`fairmon serve` has stopped, since the Prefect server no longer answers.") from error
