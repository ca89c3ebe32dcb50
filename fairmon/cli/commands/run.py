"""`fairmon run`."""

import logging
import os
import traceback
import warnings
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

from fairmon.cli.main import report
from fairmon.config import Project, load_project
from fairmon.errors import FairmonError, OperationalError
from fairmon.flows import prefect_server


def execute(arguments: Namespace) -> int:
    project = load_project(arguments.config, tolerant=True)
    names, status = chosen_monitors(project, arguments.monitor)
    if not names:
        return status
    show_progress()
    with ExitStack() as stack:
        try:
            stack.enter_context(prefect_server())
        except OperationalError as error:
            alarm_for_all(project, names, error)
            raise
        return max(status, *(_run(arguments.config.absolute(), name) for name in names))


def chosen_monitors(project: Project, named: list[str] | None) -> tuple[list[str], int]:
    """The monitors that can run, and the exit status that the others' mistakes call for."""
    names, status = [], 0
    for name in dict.fromkeys(named or [*project.monitors, *project.mistakes]):
        if name in project.mistakes:
            status = report(project.mistakes[name])
        else:
            project.monitor(name)
            names.append(name)
    return names, status


def alarm_for_all(project: Project, names: list[str], error: FairmonError) -> None:
    from fairmon.flows.alarms import raise_alarm

    for name in names:
        raise_alarm(project, name, error)


def _run(config: Path, name: str) -> int:
    """Whatever happens to one monitor, the next still runs."""
    from fairmon.flows import audit_flow
    from fairmon.report.run_summary import describe_run

    try:
        summary = audit_flow(config, name)
    except FairmonError as error:
        return report(error, prefix=f"{name}: ")
    except OSError as error:
        return report(OperationalError(error), prefix=f"{name}: ")
    except Exception as error:
        traceback.print_exc()
        return report(OperationalError(f"an unexpected {type(error).__name__} ended the run."), prefix=f"{name}: ")
    print(describe_run(summary), flush=True)
    for fault in summary.faults:
        report(fault, prefix=f"{name}: ")
    return summary.exit_status


def show_progress() -> None:
    """Log fairmon's progress to standard error. Prefect's own log, tracebacks included, goes only to its server."""
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    # Great Expectations imports Spark wherever it is installed, and Spark warns about features that go unused.
    warnings.filterwarnings("ignore", module="pyspark")
    # The same for the processes that `serve` starts.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:PySpark does not yet fully support")
    logger = logging.getLogger("fairmon")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.setLevel(logging.INFO)
