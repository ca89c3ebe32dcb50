"""`fairmon check`."""

from pathlib import Path

import click

from fairmon.cli.formats import say
from fairmon.cli.grammar import (
    command,
    config_flag,
    monitors_flag,
)
from fairmon.cli.monitors import chosen_monitors
from fairmon.cli.onboarding.check_settings import check_project, check_settings
from fairmon.cli.onboarding.check_sources import check_sources
from fairmon.cli.onboarding.diagnostics import Diagnostics
from fairmon.cli.output import show_progress
from fairmon.config import load_project
from fairmon.report.page import Items
from fairmon.text import plural


@command
@config_flag
@monitors_flag
@click.option("--all", "is_whole", is_flag=True, help="Read every row of every file.")
def check(config: Path, monitor_names: list[str] | None, is_whole: bool) -> int:
    """Try the configuration and its sources, and list every fault. Nothing is run, stored or sent."""
    project = load_project(config)
    monitors, status = chosen_monitors(project, monitor_names)
    show_progress()
    everything = _shown(check_project(project))
    for name, monitor in monitors.items():
        diagnostics = check_settings(monitor, project.folder)
        diagnostics += check_sources(project, monitor, is_whole=is_whole)
        everything += _shown(diagnostics, name)
    n_faults = len(everything.texts("fault")) + len(monitor_names or project.names) - len(monitors)
    say(f"{plural(n_faults, 'fault') if n_faults else 'No faults'}. Nothing was run or stored.")
    return max(status, everything.exit_status)


def _shown(diagnostics: Diagnostics, title: str = "") -> Diagnostics:
    if diagnostics:
        say(Items([f"{diagnostic.status:6}{diagnostic.text}" for diagnostic in diagnostics], title))
    return diagnostics
