"""Which monitors a command is about."""

from collections.abc import Sequence

from fairmon.cli.output import print_error
from fairmon.config import Monitor, Project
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
