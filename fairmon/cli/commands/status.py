"""`fairmon status`."""

from argparse import Namespace

from fairmon.cli.formats import print_json
from fairmon.config import load_project
from fairmon.config.clock import local_now
from fairmon.incidents.power import smallest_detectable
from fairmon.monitor.health import read_health
from fairmon.report.status import describe, document
from fairmon.store.published import open_published


def execute(arguments: Namespace) -> int:
    project = load_project(arguments.config)
    monitors = {name: project.monitor(name) for name in arguments.monitor or project.monitors}
    with open_published(project.store) as published:
        healths = [read_health(published, name, monitor, local_now(monitor)) for name, monitor in monitors.items()]
        if arguments.format == "prometheus":
            from prometheus_client import generate_latest

            from fairmon.monitor.prometheus import registry_of

            print(generate_latest(registry_of(published, healths)).decode(), end="")
        else:
            found = [(h, smallest_detectable(published, h.name, h.monitor) if h.verdicts else []) for h in healths]
            if arguments.format == "json":
                print_json([document(*each) for each in found])
            else:
                print("\n\n".join(describe(*each, every_group=arguments.all) for each in found))
    return max(health.exit_status for health in healths) if arguments.exit_code else 0
