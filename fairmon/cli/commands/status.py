"""`fairmon status`."""

from pathlib import Path

import click

from fairmon.cli.formats import print_json
from fairmon.cli.grammar import (
    command,
    config_flag,
    format_flag,
    monitors_flag,
)
from fairmon.config import load_project
from fairmon.config.clock import local_now
from fairmon.incidents.power import smallest_detectable
from fairmon.monitor.health import read_health
from fairmon.report.status import describe, document
from fairmon.store.published import open_published


@command
@config_flag
@monitors_flag
@format_flag("json", "prometheus")
@click.option("--all", "every_group", is_flag=True, help="Show every group.")
@click.option("--exit-code", is_flag=True, help="Exit 1 for an open incident, and 3 for a fault.")
def status(config: Path, monitor_names: list[str] | None, form: str, every_group: bool, exit_code: bool) -> int:
    project = load_project(config)
    monitors = {name: project.monitor(name) for name in monitor_names or project.monitors}
    with open_published(project.store) as published:
        healths = [read_health(published, name, monitor, local_now(monitor)) for name, monitor in monitors.items()]
        if form == "prometheus":
            from prometheus_client import generate_latest

            from fairmon.monitor.prometheus import registry_of

            print(generate_latest(registry_of(published, healths)).decode(), end="")
        else:
            found = [(h, smallest_detectable(published, h.name, h.monitor) if h.verdicts else []) for h in healths]
            if form == "json":
                print_json([document(*each) for each in found])
            else:
                print("\n\n".join(describe(*each, every_group=every_group) for each in found))
    return max(health.exit_status for health in healths) if exit_code else 0
