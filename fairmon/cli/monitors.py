"""Which monitors a command is about."""

from collections.abc import Sequence
from pathlib import Path

from fairmon.cli.output import print_error
from fairmon.config import Monitor, Project, load_project
from fairmon.errors import InputError


def chosen_monitors(project: Project, named: Sequence[str] | None) -> tuple[dict[str, Monitor], int]:
    """The usable monitors among those named, or among all, and the exit status that the rest call for.

    Every monitor's mistake is printed. It makes the status 2 only if that monitor was asked for, as all are by default.
    """
    names = named or project.names
    monitors = {name: project.monitor(name) for name in names if name not in project.mistakes}
    for mistake in project.mistakes.values():
        print_error(mistake)
    return monitors, InputError.exit_status if project.mistakes.keys() & names else 0


def monitors_to_run(config: Path, named: Sequence[str] | None) -> tuple[Project, list[str], int]:
    """The same for a command that runs them. It raises the alarm for each monitor that a mistake has stopped."""
    try:
        project = load_project(config)
    except InputError as mistake:
        _raise_alarm(config, named, mistake)
        raise
    monitors, status = chosen_monitors(project, named)
    for name in project.mistakes.keys() & (named or project.names):
        _raise_alarm(config, [name], project.mistakes[name])
    return project, list(monitors), status


def _raise_alarm(config: Path, names: Sequence[str] | None, mistake: InputError) -> None:
    from fairmon.monitor.alarms import raise_alarm_for_mistake

    raise_alarm_for_mistake(config, names, mistake)
