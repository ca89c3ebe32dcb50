"""One run of one monitor: its stages, and what they found."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import pyarrow as pa

from fairmon.config import Monitor, Project
from fairmon.engines import spark
from fairmon.incidents.update import IncidentChanges, update_incidents
from fairmon.monitoring.clock import local_now
from fairmon.monitoring.loading import Loaded, load_logs
from fairmon.monitoring.windows import Windows
from fairmon.retraining.schedule import check_retraining_installed
from fairmon.store.private import Store, open_store
from fairmon.store.published import publish


@dataclass(frozen=True)
class RunSummary:
    name: str
    monitor: Monitor
    loaded: Loaded
    n_computed: int
    n_rejected: int
    latest_window: datetime
    latest_verdicts: dict[str, int]
    n_waiting_for_labels: int
    incidents: IncidentChanges
    models: list[dict[str, Any]] = field(default_factory=list)


class MonitorRun:
    """Call the stages in the order in which they stand."""

    def __init__(self, project: Project, monitor: Monitor, store: Store) -> None:
        self.project, self.monitor, self.store = project, monitor, store
        self.now = local_now(monitor)

    def load_logs(self) -> None:
        self.loaded = load_logs(self.store, self.monitor, self.project.folder)

    def compute_windows(self) -> None:
        self.windows = Windows(self.store, self.monitor, self.now)
        self.windows.update(self.loaded.touched)

    def new_verdicts(self) -> pa.Table:
        return self.windows.check_results()

    def save_suite_results(self, results: list[dict[str, Any]]) -> None:
        starts = [part.window_start for part in self.windows.computed]
        span = {"run_at": self.now, "first_window": min(starts), "last_window": max(starts)}
        self.store.append("suite_results", pa.Table.from_pylist([span | result for result in results]))

    def detect_drift(self) -> None:
        self.incidents = update_incidents(self.store, self.monitor, self.windows.vocabulary)

    def publish(self) -> None:
        publish(self.store.connection, self.store.folder)

    def summary(self) -> RunSummary:
        store = self.store
        ((latest, n_rejected, n_waiting),) = store.execute(
            "SELECT max(window_start), sum(n_rejected), count(*) FILTER (NOT mature) FROM window_totals "
            "WHERE monitor = $monitor"
        ).fetchall()
        verdicts = store.execute(
            "SELECT status, count(*) FROM check_results "
            "WHERE monitor = $monitor AND window_start = $latest GROUP BY ALL",
            latest=latest,
        ).fetchall()
        return RunSummary(
            name=store.monitor,
            monitor=self.monitor,
            loaded=self.loaded,
            n_computed=len(self.windows.computed),
            n_rejected=n_rejected,
            latest_window=latest,
            latest_verdicts=dict(verdicts),
            n_waiting_for_labels=n_waiting if self.monitor.label else 0,
            incidents=self.incidents,
        )


def check_installed(monitor: Monitor) -> None:
    """Ask for a missing extra now, and not on the day of an incident."""
    if monitor.engine == "spark":
        spark.check_installed()
    if monitor.retrain:
        check_retraining_installed(monitor.retrain)


@contextmanager
def open_run(project: Project, name: str) -> Iterator[MonitorRun]:
    monitor = project.monitor(name)
    check_installed(monitor)
    with open_store(project.store, name) as store:
        yield MonitorRun(project, monitor, store)
