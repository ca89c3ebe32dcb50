"""One run's work on a monitor's windows, for each of its classes."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

import pyarrow as pa

from fairmon.config import Monitor
from fairmon.config.classes import audited_classes
from fairmon.config.clock import window_step
from fairmon.engines.stored.base import timestamp
from fairmon.engines.stored.parts import Part
from fairmon.monitor.stored_rows import StoredRows
from fairmon.monitor.tallies import forget_other_tallies
from fairmon.monitor.windows import Windows
from fairmon.sql import literal, query
from fairmon.store.classes import class_shown, for_each_class
from fairmon.store.private import Store


class ClassWindows:
    """`computed`, `removed` and `expired` hold the windows of which that is true for any class."""

    def __init__(
        self,
        store: Store,
        stored: StoredRows,
        run_id: int,
        labels_until: datetime,
        touched: set[Part],
        *,
        everything: bool,
    ) -> None:
        self._store, self._monitor = store, stored.rows.monitor
        if everything:
            store.forget_other_classes([each.name for each in audited_classes(self._monitor)])
            forget_other_tallies(store, self._monitor)

        def update(monitor: Monitor) -> Windows:
            windows = Windows(store, replace(stored, of_class=monitor), run_id, labels_until)
            windows.update(touched, everything=everything)
            return windows

        self._each = for_each_class(store, self._monitor, update)
        self.computed = {part for windows in self._each for part in windows.computed}
        self.removed = {part for windows in self._each for part in windows.removed}
        self.expired = self._each[0].expired

    def fill_gaps(self, now: datetime) -> None:
        store, step = self._store, window_step(self._monitor)
        store.clear("windows")
        store.append_query(
            "windows", query("fill_windows", monitor=literal(store.monitor), step=step, now=timestamp(now))
        )

    def check_results(self) -> Iterator[tuple[Monitor, pa.Table]]:
        """For each class that has any, the verdicts that this run computed."""
        for windows in self._each:
            with class_shown(self._store, windows.monitor):
                verdicts = windows.check_results()
            if len(verdicts):
                yield windows.monitor, verdicts
