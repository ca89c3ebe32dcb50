"""Run what was written for a binary monitor once for each class."""

from collections.abc import Callable
from typing import TypeVar

from fairmon.config import Monitor
from fairmon.config.class_monitors import class_monitors
from fairmon.store.tables import MonitorTables

Result = TypeVar("Result")


def for_each_class(tables: MonitorTables, monitor: Monitor, job: Callable[[Monitor], Result]) -> list[Result]:
    """`job` gets each class's binary monitor while `tables` show that class. Any other monitor has one turn."""
    results = []
    for of_class in class_monitors(monitor):
        with tables.showing(of_class.class_name):
            results.append(job(of_class))
    return results
