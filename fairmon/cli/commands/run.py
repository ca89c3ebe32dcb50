"""`fairmon run`."""

import traceback
from contextlib import ExitStack
from pathlib import Path

from fairmon.cli.grammar import command, config_flag, monitors_flag
from fairmon.cli.output import print_error, show_progress
from fairmon.config import Project, load_project
from fairmon.errors import FairmonError, OperationalError
from fairmon.flows import prefect_server


@command
@config_flag
@monitors_flag
def run(config: Path, monitor_names: list[str] | None) -> int:
    project = load_project(config)
    names, status = chosen_monitors(project, monitor_names)
    if not names:
        return status
    show_progress()
    with ExitStack() as stack:
        try:
            stack.enter_context(prefect_server())
        except OperationalError as error:
            alarm_for_all(project, names, error)
            raise
        return max(status, *(_run(config.absolute(), name) for name in names))


def chosen_monitors(project: Project, named: list[str] | None) -> tuple[list[str], int]:
    """The monitors that can run, and the exit status that the others' mistakes call for."""
    names, status = [], 0
    for name in dict.fromkeys(named or [*project.monitors, *project.mistakes]):
        if name in project.mistakes:
            status = print_error(project.mistakes[name])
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
        return print_error(error, prefix=f"{name}: ")
    except OSError as error:
        return print_error(OperationalError(error), prefix=f"{name}: ")
    except Exception as error:
        traceback.print_exc()
        return print_error(OperationalError(f"an unexpected {type(error).__name__} ended the run."), prefix=f"{name}: ")
    print(describe_run(summary), flush=True)
    for fault in summary.faults:
        print_error(fault, prefix=f"{name}: ")
    return summary.exit_status
