"""Run what was written for a binary monitor once for each class."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

from fairmon.config import Monitor
from fairmon.config.class_monitors import ClassMonitor, class_monitors
from fairmon.store.tables import NO_CLASS, MonitorTables

Result = TypeVar("Result")


def class_shown(tables: MonitorTables, monitor: Monitor) -> AbstractContextManager[None]:
    """`monitor` is one of `class_monitors`. A binary one has all the rows already."""
    return tables.showing(monitor.class_name or NO_CLASS) if isinstance(monitor, ClassMonitor) else nullcontext()


def for_each_class(tables: MonitorTables, monitor: Monitor, job: Callable[[Monitor], Result]) -> list[Result]:
    """`job` gets each of `class_monitors`, while `tables` show its class."""
    results = []
    for of_class in class_monitors(monitor):
        with class_shown(tables, of_class):
            results.append(job(of_class))
    return results
