"""`fairmon run`."""

import gc
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import lazy_loader
import scipy

from fairmon.cli.grammar import command, config_flag, monitors_flag
from fairmon.cli.monitors import monitors_to_run
from fairmon.cli.output import print_error, show_progress
from fairmon.config import Project
from fairmon.errors import FairmonError, OperationalError
from fairmon.flows import prefect_server


@command
@config_flag
@monitors_flag
def run(config: Path, monitor_names: list[str] | None) -> int:
    show_progress()
    project, names, status = monitors_to_run(config, monitor_names)
    if not names:
        return status
    with ExitStack() as stack:
        try:
            with _quick_imports():
                stack.enter_context(prefect_server())
        except OperationalError as error:
            from fairmon.monitor.alarms import raise_alarm

            for name in names:
                raise_alarm(project, name, error)
            raise
        return max(status, *(_run(config.absolute(), project, name) for name in names))


@contextmanager
def _quick_imports() -> Iterator[None]:
    # Great Expectations imports this for expectations that no monitor has, which takes half a second.
    scipy.stats = lazy_loader.load("scipy.stats", suppress_warning=True)
    # What imports make lives to the end, so searching it for garbage is time lost.
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _run(config: Path, project: Project, name: str) -> int:
    """Whatever happens to one monitor, the next still runs."""
    from fairmon.flows import audit_flow
    from fairmon.flows.redaction import unredacted
    from fairmon.monitor.alarms import raise_alarm
    from fairmon.report.run_summary import describe_run

    try:
        summary = audit_flow(config, name)
    except Exception as raised:
        error = unredacted(raised)
        if error is raised:  # Prefect itself failed, outside the flow's own code
            raise_alarm(project, name, error)
        if isinstance(error, FairmonError | OSError):
            return print_error(error if isinstance(error, FairmonError) else OperationalError(error), f"{name}: ")
        traceback.print_exception(error)
        return print_error(OperationalError(f"an unexpected {type(error).__name__} ended the run."), f"{name}: ")
    print(describe_run(summary), flush=True)
    for fault in summary.faults:
        print_error(fault, prefix=f"{name}: ")
    return summary.exit_status
