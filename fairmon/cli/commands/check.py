"""`fairmon check`."""

from argparse import Namespace

from fairmon.cli.commands.run import show_progress
from fairmon.cli.onboarding.check_settings import check_project, check_settings
from fairmon.cli.onboarding.check_sources import check_sources
from fairmon.cli.onboarding.findings import Findings
from fairmon.config import load_project
from fairmon.report.terminal import paragraph
from fairmon.text import plural, printable


def execute(arguments: Namespace) -> int:
    project = load_project(arguments.config)
    monitors = {name: project.monitor(name) for name in arguments.monitor or project.monitors}
    show_progress()
    everything = _shown(check_project(project))
    for name, monitor in monitors.items():
        print(printable(name), flush=True)
        everything += _shown(check_settings(name, monitor, project.folder))
        everything += _shown(check_sources(project, monitor, is_whole=arguments.all))
    n_faults = sum(finding.status == "fault" for finding in everything)
    print(f"{plural(n_faults, 'fault') if n_faults else 'No faults'}. Nothing was run or stored.")
    return everything.exit_status


def _shown(findings: Findings) -> Findings:
    for finding in findings:
        print(paragraph(f"{finding.status:6}{finding.text}", indent=2, hanging=6), flush=True)
    return findings
