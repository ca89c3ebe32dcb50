"""One run of one monitor, from its sources to its verdicts."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fairmon.config import Monitor, Project
from fairmon.config.clock import local_now
from fairmon.config.sources import Role
from fairmon.engines import spark
from fairmon.engines.stored.base import among
from fairmon.engines.stored.opening import follow_engine
from fairmon.errors import FairmonError, InputError, OperationalError
from fairmon.monitor.amount_scale import follow_scores
from fairmon.monitor.class_windows import ClassWindows
from fairmon.monitor.erasure import expire, remove_erased
from fairmon.monitor.inputs.totals import update_input_totals
from fairmon.monitor.labels import describe_labels, labels_known_until, refuse_feed_of_one_class
from fairmon.monitor.loading.account import count_fates, save_account, shared_ids_fault
from fairmon.monitor.loading.additions import join_logs
from fairmon.monitor.loading.conflicts import report_conflicts
from fairmon.monitor.loading.encodings import count_words, learn_encodings, save_unknown_groups
from fairmon.monitor.loading.joins import describe_coverage, examine_join, stored_joins
from fairmon.monitor.loading.ledger import Ledger
from fairmon.monitor.loading.lost_fields import find_renamed_groups, renamed_group_faults
from fairmon.monitor.loading.quarantine import describe_quarantine
from fairmon.monitor.loading.sources import Sources
from fairmon.monitor.loading.stray_times import find_stray_times
from fairmon.monitor.loading.upgrade import upgrade_ledger
from fairmon.monitor.performance_estimates import update_performance_estimates
from fairmon.monitor.provenance import next_run_id, record_run, what_changed
from fairmon.monitor.results import describe_latest_window
from fairmon.monitor.stored_rows import StoredRows
from fairmon.monitor.suite.folder import keep_validation_results
from fairmon.monitor.suite.windows import describe_suite, validate_windows
from fairmon.monitor.top import describe_top
from fairmon.store.exports import update_copies
from fairmon.store.private import Store, open_store, remove_traces
from fairmon.store.published import publish
from fairmon.text import listing, plural

_MOST_NOTES = 10


class MonitorRun:
    """Call the stages in the order in which they stand, all but `read_ahead` and `publish` in one transaction."""

    def __init__(
        self, project: Project, monitor: Monitor, store: Store, now: datetime | None = None, parsed: Path | None = None
    ) -> None:
        self.project, self.monitor, self.store = project, monitor, store
        self.now = now or local_now(monitor)
        # What went wrong without stopping the run, such as one unreadable file.
        self.faults: list[FairmonError] = []
        self._notes: list[str] = []
        self._sources = Sources(project, monitor, store, parsed)

    def read_ahead(self) -> None:
        self._sources.read_ahead()

    def load_logs(self) -> None:
        store, monitor, base = self.store, self.monitor, self.project.folder
        self._run_id, ledger = next_run_id(store), Ledger(store)
        self._engines = follow_engine(store, monitor, {file.file_id: file.n_rows for file in ledger.live()}, base)
        rows = self._engines[0]
        upgraded = upgrade_ledger(store, rows, ledger)
        count_fates(store, rows, ledger, upgraded, may_share_keys=upgraded)
        self.loaded = loaded = self._sources.load(rows, ledger, self._run_id, self.now, is_upgrade=bool(upgraded))
        remove_erased(store, rows, ledger, loaded)
        self.faults, self._notes = loaded.faults, loaded.notes
        count_words(store, rows, ledger, loaded.altered)
        if loaded.altered and (renamed := {file.file_id for file in find_renamed_groups(store, ledger)}):
            loaded.altered |= renamed
            loaded.stale_windows |= rows.windows_of(f"{rows.table('predictions')} WHERE {among(renamed)}")
        self.stored = StoredRows(rows, ledger, learn_encodings(store, monitor, ledger))
        save_unknown_groups(store, monitor, self.stored.encodings)

    def compute_windows(self) -> None:
        store, rows, ledger, loaded = self.store, self.stored.rows, self.stored.ledger, self.loaded
        changed = what_changed(store, self.monitor, self.stored.encodings)
        if changed := ["fairmon's version"] if loaded.is_upgrade else changed:
            self._notes.append(f"Every window is computed again, because of a change to {', '.join(changed)}.")
        everything = find_stray_times(store, rows, loaded.touched_windows, afresh=bool(changed)) or bool(changed)
        if follow_scores(store, rows, ledger, has_news=bool(loaded.altered), afresh=everything) and not everything:
            self._notes.append("Every window is computed again, because the latest scores have left the score bins.")
            everything = True
        recounted = {file.file_id for file in ledger.files} if everything else loaded.altered | loaded.sharing_keys
        count_fates(store, rows, ledger, recounted, may_share_keys=loaded.sharing_keys)
        join_logs(store, rows, ledger, loaded, loaded.additions)
        self.faults += filter(None, [shared_ids_fault(rows, ledger)])
        self.faults += renamed_group_faults(ledger)
        report_conflicts(self.monitor, ledger, loaded)
        is_whole = "labels" not in {*self._examine_joins(), *loaded.incomplete}
        labels_until = labels_known_until(store, rows, ledger, self.now, is_whole=is_whole)
        held_or_released = validate_windows(store, self.stored, loaded, self.now, everything=everything)
        touched = loaded.touched_windows | held_or_released
        self.windows = ClassWindows(store, self.stored, self._run_id, labels_until, touched, everything=everything)
        if late := loaded.touched_windows & self.windows.expired:
            self._notes.append(f"Rows for {plural(len(late), 'window')} past the retention changed nothing.")
        self._check_direction()
        update_input_totals(store, self.stored, loaded.stale_windows, everything=everything)
        update_performance_estimates(store, self.stored, self.windows.computed | self.windows.removed)
        self._expire()
        ledger.save()
        save_account(store, ledger, self.monitor.feeds)
        self._refuse_an_empty_monitor()
        refuse_feed_of_one_class(store, rows, self.stored.encodings)
        self.windows.fill_gaps(self.now)
        counts = {"n_files_read": len(loaded.files), "n_rows_read": sum(file.n_rows for file in loaded.files)}
        counts |= {"n_windows_computed": len(self.windows.computed), "n_faults": len(self.faults)}
        record_run(store, self.monitor, self._run_id, self.now, **counts)

    def _examine_joins(self) -> list[Role]:
        """The result is the sources whose join is broken."""
        store, stored = self.store, self.stored
        if self.loaded.altered or stored_joins(store).keys() != stored.keys.keys():
            store.clear("joins")
            store.write("joins", [examine_join(stored.rows, stored.ledger, *joined) for joined in stored.keys.items()])
        broken = {role: join.problem for role, join in stored_joins(store).items() if join.problem}
        self.faults += map(InputError, broken.values())
        return list(broken)

    def _check_direction(self) -> None:
        if self.windows.computed and self.monitor.task == "binary":
            states = self.store.tuples("SELECT state_rows FROM own(group_totals) WHERE attributes = []")
            self.stored.encodings.vocabulary.check_direction(self.monitor, np.sum([row[0] for row in states], axis=0))

    def _expire(self) -> None:
        store, rows, ledger = self.store, self.stored.rows, self.stored.ledger
        removed = expire(store, rows, ledger, self.now)
        if shrunk := {file_id for by_file in removed.values() for file_id in by_file}:
            # A row that an expired one outranked now stands alone.
            rivals = (file for file in ledger.live("predictions") if file.has_outranked_rows)
            count_fates(store, rows, ledger, shrunk | {file.file_id for file in rivals})
        if by_file := removed.get("predictions"):
            self._notes.append(f"Retention removed {plural(by_file.total(), 'prediction')}. Their results stay.")

    def _refuse_an_empty_monitor(self) -> None:
        if self.store.value("SELECT bool_or(weight > 0) FROM own(window_totals)"):
            return
        if self.faults:
            raise self.faults[0]
        if rejected := describe_quarantine(self.store, self.stored.encodings):
            needed = listing([self.monitor.time, *self.monitor.required_columns])
            raise InputError(f"predictions: no row has a usable value in each of {needed}. {rejected[0]}")
        where = f" where {self.monitor.where}" if self.monitor.where else ""
        raise InputError(" ".join([f"predictions: there are no rows{where}.", *self._notes[:1]]))

    @property
    def changed_from(self) -> datetime | None:
        """The earliest window whose totals this run changed or removed."""
        return min((part.window_start for part in self.windows.computed | self.windows.removed), default=None)

    def new_verdicts(self) -> Iterator[tuple[Monitor, pa.Table]]:
        return self.windows.check_results()

    def save_suite_results(self, class_name: str | None, results: list[dict[str, Any]]) -> None:
        if at_odds := [result["check_name"] for result in results if result.pop("n_changed")]:
            self.faults.append(
                OperationalError(
                    f"The suite found stored verdicts of {', '.join(at_odds)} that do not follow from their intervals. "
                    "This is a fault in fairmon, so do not rely on them."
                )
            )
        starts = [part.window_start for part in self.windows.computed]
        span = {"run_at": self.now, "first_window": min(starts), "last_window": max(starts)}
        self.store.write("suite_results", [span | result | {"class_name": class_name} for result in results])

    def release(self) -> None:
        """Once the transaction has ended: free what deleted rows held, and write the suites' results to their files."""
        for engine in self._engines:
            engine.release()
        try:
            keep_validation_results(self.store, self.monitor)
        except OSError as error:
            self.faults.append(OperationalError(f"The results of the suites could not be written: {error}"))

    def publish(self) -> None:
        publish(self.store.connection, self.store.folder)
        self.release()
        self.faults += [fault for fault in update_copies(self.project) if str(fault) not in map(str, self.faults)]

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
            *describe_suite(store, self.monitor),
            *describe_top(store, self.monitor),
            *describe_coverage(store),
        ]
        if rejected := describe_quarantine(store, self.stored.encodings):
            lines.append(f'{rejected[0]} List them with: fairmon sql "FROM quarantine"')
        return lines + describe_labels(store, self.monitor)


def check_installed(monitor: Monitor) -> None:
    """Ask for a missing extra now, and not on the day of an incident."""
    if monitor.engine == "spark":
        spark.check_installed()
    if monitor.retrain:
        monitor.retrain.check_installed()


@contextmanager
def open_run(
    project: Project, name: str, now: datetime | None = None, parsed: Path | None = None
) -> Iterator[MonitorRun]:
    """`parsed` is a scratch folder in which the monitors of one run of the project share what they have parsed."""
    monitor = project.monitor(name)
    check_installed(monitor)
    with open_store(project.store, name) as store:
        yield MonitorRun(project, monitor, store, now, parsed)
        remove_traces(store)
