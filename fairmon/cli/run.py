"""`fairmon run`."""

import logging
import os
import warnings
from argparse import Namespace

from fairmon.cli.main import report
from fairmon.config import load_project
from fairmon.errors import FairmonError
from fairmon.monitoring.run import check_installed
from fairmon.monitoring.summary import describe_run


def execute(arguments: Namespace) -> int:
    project = load_project(arguments.config)
    names = list(dict.fromkeys(arguments.monitor or project.monitors))
    for name in names:
        check_installed(project.monitor(name))
    show_progress()
    from fairmon.flows import audit_flow, prefect_server

    statuses = []
    with prefect_server():
        for name in names:
            try:
                summary = audit_flow(arguments.config.absolute(), name)
            except FairmonError as error:
                statuses.append(report(error, prefix=f"{name}: "))
            else:
                print(describe_run(summary), flush=True)
                statuses.append(int(bool(summary.incidents.open)))
    return max(statuses)


def show_progress() -> None:
    """Log fairmon's progress to standard error. Prefect's own log, tracebacks included, goes only to its server."""
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    # Great Expectations imports Spark wherever it is installed, and Spark warns about features that go unused.
    warnings.filterwarnings("ignore", module="pyspark")
    logger = logging.getLogger("fairmon")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.setLevel(logging.INFO)
