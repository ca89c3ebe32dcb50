"""One run of one monitor, from its sources to its verdicts."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import datetime
from typing import Any

import pyarrow as pa

from fairmon.config import Monitor, Project
from fairmon.config.clock import local_now
from fairmon.engines import spark
from fairmon.engines.stored.opening import follow_engine
from fairmon.errors import FairmonError, InputError
from fairmon.monitor.erasure import expire
from fairmon.monitor.holdings import Holdings
from fairmon.monitor.labels import describe_labels, labels_known_until, refuse_feed_of_one_class
from fairmon.monitor.loading.joins import describe_coverage, examine_join, stored_joins
from fairmon.monitor.loading.ledger import Ledger
from fairmon.monitor.loading.loader import Loader
from fairmon.monitor.loading.quarantine import describe_quarantine, list_rejected_rows
from fairmon.monitor.loading.vocabulary import count_words, learn_meanings
from fairmon.monitor.provenance import next_run_id, record_run, what_changed
from fairmon.monitor.results import describe_latest_window
from fairmon.monitor.windows import Windows
from fairmon.store.exports import export_parquet
from fairmon.store.private import Store, open_store
from fairmon.store.published import publish
from fairmon.text import listing, plural

_MOST_NOTES = 10


class MonitorRun:
    """Call the stages in the order in which they stand, all but `publish` in one transaction."""

    def __init__(self, project: Project, monitor: Monitor, store: Store, now: datetime | None = None) -> None:
        self.project, self.monitor, self.store = project, monitor, store
        self.now = now or local_now(monitor)
        # What went wrong without stopping the run, such as one unreadable file.
        self.faults: list[FairmonError] = []
        self._notes: list[str] = []

    def load_logs(self) -> None:
        store, monitor = self.store, self.monitor
        self._run_id, ledger = next_run_id(store), Ledger(store)
        self._engines = follow_engine(store, monitor, {f.file_id: f.n_rows for f in ledger.live()}, self.project.folder)
        rows = self._engines[0]
        self.loaded = Loader(store, rows, ledger, self.project.folder, self._run_id, self.now).load()
        self.faults += self.loaded.faults
        self._notes += self.loaded.notes
        count_words(store, rows, ledger, self.loaded.altered)
        self.holdings = Holdings(rows, ledger, learn_meanings(store, monitor, ledger))
        if self.loaded.altered or stored_joins(store).keys() != self.holdings.keys.keys():
            store.clear("joins")
            for role, key in self.holdings.keys.items():
                store.append("joins", pa.Table.from_pylist([asdict(examine_join(rows, ledger, role, key))]))

    def compute_windows(self) -> None:
        store, rows, ledger, meanings = self.store, self.holdings.rows, self.holdings.ledger, self.holdings.meanings
        broken_joins = {role: join.problem for role, join in stored_joins(store).items() if join.problem}
        self.faults += map(InputError, broken_joins.values())
        is_whole = "labels" not in {*broken_joins, *self.loaded.incomplete}
        labels_until = labels_known_until(store, rows, ledger, self.now, is_whole=is_whole)
        if changed := what_changed(store, self.monitor, meanings):
            self._notes.append(f"Every window is computed again, because of a change to {', '.join(changed)}.")
        self.windows = Windows(store, self.holdings, self._run_id, labels_until)
        self.windows.update(self.loaded.touched, everything=bool(changed))
        if late := self.loaded.touched & self.windows.expired:
            self._notes.append(f"Rows for {plural(len(late), 'window')} past the retention changed nothing.")
        relisted = {file.file_id for file in ledger.files} if changed else self.loaded.altered
        list_rejected_rows(store, rows, ledger, meanings, relisted)
        if n_expired := expire(store, rows, ledger, self.now):
            self._notes.append(f"Retention removed {plural(n_expired, 'prediction')}. Their results stay.")
        self._refuse_an_empty_monitor()
        refuse_feed_of_one_class(store, rows, meanings)
        self.windows.fill_gaps(self.now)
        files = self.loaded.files
        counts = {"n_files_read": len(files), "n_rows_read": sum(file.n_rows for file in files)}
        counts |= {"n_windows_computed": len(self.windows.computed), "n_faults": len(self.faults)}
        record_run(store, self.monitor, self._run_id, self.now, **counts)

    def _refuse_an_empty_monitor(self) -> None:
        if self.store.records("FROM window_totals WHERE monitor = $monitor AND weight > 0 LIMIT 1"):
            return
        if self.faults:
            raise self.faults[0]
        if rejected := describe_quarantine(self.store, self.holdings.meanings):
            needed = listing([self.monitor.time, *self.monitor.required_columns])
            raise InputError(f"predictions: no row has a usable value in each of {needed}. {rejected[0]}")
        where = f" where {self.monitor.where}" if self.monitor.where else ""
        raise InputError(" ".join([f"predictions: there are no rows{where}.", *self._notes[:1]]))

    @property
    def changed_from(self) -> datetime | None:
        """The earliest window whose totals this run changed or removed."""
        return min((part.window_start for part in self.windows.computed | self.windows.removed), default=None)

    def new_verdicts(self) -> pa.Table:
        return self.windows.check_results()

    def save_suite_results(self, results: list[dict[str, Any]]) -> None:
        starts = [part.window_start for part in self.windows.computed]
        span = {"run_at": self.now, "first_window": min(starts), "last_window": max(starts)}
        self.store.append("suite_results", pa.Table.from_pylist([span | result for result in results]))

    def publish(self) -> None:
        publish(self.store.connection, self.store.folder)
        for engine in self._engines:
            engine.release()
        if self.project.publish_to:
            try:
                export_parquet(self.project.store, self.project.publish_to, self.project.folder)
            except FairmonError as error:
                if str(error) not in map(str, self.faults):
                    self.faults.append(error)

    def describe(self) -> list[str]:
        """What was read and computed, in sentences for the terminal. They may name files and small groups."""
        store, files = self.store, self.loaded.files
        rest = len(self._notes) - _MOST_NOTES
        lines = [
            *self._notes[:_MOST_NOTES],
            *([f"There are {plural(rest, 'more such note')}."] if rest > 0 else []),
            f"Read {plural(sum(file.n_rows for file in files), 'row')} from {plural(len(files), 'file')}. "
            f"Computed {plural(len(self.windows.computed), 'window')}.",
            describe_latest_window(store, self.monitor, self.now),
            *describe_coverage(store),
        ]
        if rejected := describe_quarantine(store, self.holdings.meanings):
            lines.append(f'{rejected[0]} List them with: fairmon sql "FROM quarantine"')
        return lines + describe_labels(store, self.monitor)


def check_installed(monitor: Monitor) -> None:
    """Ask for a missing extra now, and not on the day of an incident."""
    if monitor.engine == "spark":
        spark.check_installed()
    if monitor.retrain:
        monitor.retrain.check_installed()


@contextmanager
def open_run(project: Project, name: str, now: datetime | None = None) -> Iterator[MonitorRun]:
    monitor = project.monitor(name)
    check_installed(monitor)
    with open_store(project.store, name) as store:
        yield MonitorRun(project, monitor, store, now)
