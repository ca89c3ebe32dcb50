"""When a flow cannot do its work."""

import logging
from pathlib import Path

from prefect.runtime import deployment
from prefect.settings import get_current_settings
from prefect.variables import Variable

from fairmon.config import Project
from fairmon.errors import OperationalError
from fairmon.flows.records import slug
from fairmon.monitor.alerting import has_store, tell_of_failure
from fairmon.monitor.prometheus import write_metrics

logger = logging.getLogger("fairmon")


def spare_home() -> Path:
    return get_current_settings().home


def raise_alarm(project: Project, name: str, error: BaseException) -> None:
    """Tell everyone that a run failed. Nothing that goes wrong here may hide why it did."""
    faults: list[Exception] = [*tell_of_failure(project, name, error, spare_home())]
    try:
        write_metrics(project, name, has_failed=True)
    except Exception as unwritten:
        faults.append(unwritten)
    for fault in faults:
        logger.warning("fairmon: %s: %s", name, fault)


class StoreMemory:
    """That a deployment has had a store. Prefect remembers it, since the whole volume may be what is gone."""

    def __init__(self, project: Project, name: str) -> None:
        self.project, deployment_id = project, deployment.get_id()
        self.variable = f"fairmon-store-{slug(name, deployment_id)}" if deployment_id else None
        self.had_store = bool(self.variable and Variable.get(self.variable))

    def refuse_fresh_start(self) -> None:
        if self.had_store and not has_store(self.project):
            raise OperationalError(
                f"The store in {self.project.store} is gone, and a deployed run does not start afresh. Mount or "
                f"restore it. To give up its history, delete the Prefect variable {self.variable}."
            )

    def remember(self) -> None:
        if self.variable and not self.had_store:
            Variable.set(self.variable, str(self.project.store), tags=["fairmon"], overwrite=True)
