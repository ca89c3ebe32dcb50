"""One run of one monitor, from its sources to its verdicts."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import pyarrow as pa

from fairmon.config import Monitor, Project
from fairmon.engines import spark
from fairmon.errors import FairmonError
from fairmon.monitoring.clock import local_now, show_window
from fairmon.monitoring.loading import load_logs
from fairmon.monitoring.windows import Windows
from fairmon.retraining.schedule import check_retraining_installed
from fairmon.store.private import Store, open_store
from fairmon.store.published import publish
from fairmon.terminal import plural
from fairmon.verdicts.verdict import FAIL, INCONCLUSIVE, PASS


class MonitorRun:
    """Call the stages in the order in which they stand."""

    def __init__(self, project: Project, monitor: Monitor, store: Store, now: datetime | None = None) -> None:
        self.project, self.monitor, self.store = project, monitor, store
        self.now = now or local_now(monitor)
        # What went wrong without stopping the run, such as one unreadable file.
        self.faults: list[FairmonError] = []

    def load_logs(self) -> None:
        self.loaded = load_logs(self.store, self.monitor, self.project.folder)

    def compute_windows(self) -> None:
        self.windows = Windows(self.store, self.monitor, self.now)
        self.windows.update(self.loaded.touched)

    @property
    def changed_from(self) -> datetime | None:
        """The earliest window whose totals this run changed or removed."""
        return min((part.window_start for part in self.windows.computed | self.loaded.touched), default=None)

    def new_verdicts(self) -> pa.Table:
        return self.windows.check_results()

    def save_suite_results(self, results: list[dict[str, Any]]) -> None:
        starts = [part.window_start for part in self.windows.computed]
        span = {"run_at": self.now, "first_window": min(starts), "last_window": max(starts)}
        self.store.append("suite_results", pa.Table.from_pylist([span | result for result in results]))

    def publish(self) -> None:
        publish(self.store.connection, self.store.folder)

    def describe(self) -> list[str]:
        """What was read and computed, in sentences for the terminal. They may name files and small groups."""
        store, monitor, loaded = self.store, self.monitor, self.loaded
        ((latest, n_rejected, n_waiting),) = store.execute(
            "SELECT max(window_start), sum(n_rejected), count(*) FILTER (NOT mature) FROM window_totals "
            "WHERE monitor = $monitor"
        ).fetchall()
        sql = "SELECT status, count(*) FROM check_results WHERE monitor = $monitor AND window_start = $w GROUP BY ALL"
        verdicts = dict(store.execute(sql, w=latest).fetchall())
        counts = ", ".join(f"{verdicts.get(status, 0):,} {status}" for status in (FAIL, INCONCLUSIVE, PASS))
        repeats = f", of which {loaded.n_repeats:,} repeat an id and count once" if loaded.n_repeats else ""
        lines = [
            f"Read {plural(loaded.n_rows, 'row')} from {plural(loaded.n_files, 'file')}{repeats}. "
            f"Computed {plural(len(self.windows.computed), 'window')}.",
            f"Verdicts in the latest {monitor.window}, {show_window(latest, monitor)}: {counts}.",
        ]
        if n_rejected:
            lines.append(f"Left out so far: {plural(n_rejected, 'row')} with no score, decision or weight.")
        if n_waiting and monitor.label:
            advice = "" if monitor.label_delay else " If some never get one, set label_delay."
            lines.append(f"Not yet watched for drift: {plural(n_waiting, 'window')} awaiting labels.{advice}")
        return lines


def check_installed(monitor: Monitor) -> None:
    """Ask for a missing extra now, and not on the day of an incident."""
    if monitor.engine == "spark":
        spark.check_installed()
    if monitor.retrain:
        check_retraining_installed(monitor.retrain)


@contextmanager
def open_run(project: Project, name: str, now: datetime | None = None) -> Iterator[MonitorRun]:
    monitor = project.monitor(name)
    check_installed(monitor)
    with open_store(project.store, name) as store:
        yield MonitorRun(project, monitor, store, now)
