"""`fairmon check`."""

from pathlib import Path

import click

from fairmon.cli.grammar import (
    command,
    config_flag,
    monitors_flag,
)
from fairmon.cli.monitors import chosen_monitors
from fairmon.cli.onboarding.check_settings import check_project, check_settings
from fairmon.cli.onboarding.check_sources import check_sources
from fairmon.cli.onboarding.findings import Findings
from fairmon.cli.output import show_progress
from fairmon.config import load_project
from fairmon.report.terminal import paragraph
from fairmon.text import plural, printable


@command
@config_flag
@monitors_flag
@click.option("--all", "is_whole", is_flag=True, help="Read every row of every file.")
def check(config: Path, monitor_names: list[str] | None, is_whole: bool) -> int:
    project = load_project(config)
    monitors, status = chosen_monitors(project, monitor_names)
    show_progress()
    everything = _shown(check_project(project))
    for name, monitor in monitors.items():
        print(printable(name), flush=True)
        everything += _shown(check_settings(name, monitor, project.folder))
        everything += _shown(check_sources(project, monitor, is_whole=is_whole))
    n_faults = sum(finding.status == "fault" for finding in everything)
    print(f"{plural(n_faults, 'fault') if n_faults else 'No faults'}. Nothing was run or stored.")
    return max(status, everything.exit_status)


def _shown(findings: Findings) -> Findings:
    for finding in findings:
        print(paragraph(f"{finding.status:6}{finding.text}", indent=2, hanging=6), flush=True)
    return findings
