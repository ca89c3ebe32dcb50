"""One monitor's published tables over one period, pooled and made safe to show."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from fairmon.auditing.disclosure.policy import Disclosure
from fairmon.auditing.pooling.periods import Pooled, pool_windows
from fairmon.auditing.pooling.reading import between
from fairmon.config import Monitor
from fairmon.config.class_monitors import model_of
from fairmon.config.clock import show_window, window_step
from fairmon.config.declaration import Invalidates, settings_behind
from fairmon.config.secrets import redact
from fairmon.errors import InputError
from fairmon.monitor.settings import changed_keys
from fairmon.report.monitor.stored import with_stored_verdicts
from fairmon.report.multiclass.view import ClassView
from fairmon.report.sections.view import View
from fairmon.store.row_counts import read_row_counts
from fairmon.store.tables import MonitorTables


@dataclass(frozen=True)
class ReportedPeriod:
    tables: MonitorTables
    monitor: Monitor
    start: datetime  # of the first window
    end: datetime  # of the last
    is_latest: bool  # no window comes after
    pooled: Pooled
    disclosure: Disclosure | None = None  # a class's, which is judged together with the other classes'

    @classmethod
    def read(
        cls, tables: MonitorTables, monitor: Monitor, start: datetime | None, end: datetime | None
    ) -> "ReportedPeriod":
        _refuse_changed_settings(tables, monitor)
        if (pooled := pool_windows(tables, monitor, start=start, end=end)) is None:
            raise InputError(f"{tables.monitor}: {_why_empty(tables, monitor)}")
        ((first, last, is_latest),) = tables.tuples(
            f"SELECT min(window_start) FILTER (inside), max(window_start) FILTER (inside) + {window_step(monitor)}, "
            f"arg_max(inside, window_start) FROM (SELECT window_start, {between(start, end)} AS inside "
            "FROM own(windows))"
        )
        return cls(tables, monitor, first, last, is_latest, pooled)

    def as_stored(self, pooled: Pooled) -> Pooled:
        """With the stored verdicts of single windows, unless the settings behind them have changed since."""
        return with_stored_verdicts(pooled, self.tables) if self.has_current_verdicts else pooled

    @cached_property
    def has_current_verdicts(self) -> bool:
        return not _changed_settings(self.tables, self.monitor, Invalidates.VERDICTS)

    @cached_property
    def view(self) -> View:
        pooled, periods = self.as_stored(self.pooled), self.pooled.periods
        by_time = sorted(range(len(periods)), key=lambda k: (periods[k].last_window, periods[k].first_window))
        versions, row_counts = [period.model_version for period in periods], read_row_counts(self.tables)
        view = View(self.monitor, pooled.measured, pooled.judgement, versions, by_time[::-1], row_counts)
        return ClassView(**vars(view), disclosure=self.disclosure) if self.disclosure else view

    @property
    def name(self) -> str:
        return self.tables.monitor

    @property
    def inside(self) -> str:
        """SQL for the rows of a table whose window is in the period."""
        return between(self.start, self.end)

    @cached_property
    def window_edges(self) -> list[datetime]:
        starts = self.tables.tuples(f"SELECT DISTINCT window_start FROM own(windows) WHERE {self.inside} ORDER BY 1")
        return [*(start for (start,) in starts), self.end]

    def when(self, moment: datetime) -> str:
        return show_window(moment, self.monitor)

    def window_of(self, start: datetime) -> str:
        return f"the {self.monitor.window} of {self.when(start)}"

    @property
    def span(self) -> str:
        return f"{self.when(self.start)} to {self.when(self.end - timedelta(minutes=1))}"

    def find(self, name: str, version: str) -> int | None:
        """The group of this name under this model version, if it has rows in the period."""
        return self._positions.get((name, version))

    @cached_property
    def _positions(self) -> dict[tuple[str, str], int]:
        groups, versions = self.view.groups, self.view.versions
        return {(name, versions[groups.part[g]]): g for g, name in enumerate(groups.names)}


def _refuse_changed_settings(tables: MonitorTables, monitor: Monitor) -> None:
    """A report would state the new settings beside the old totals. Others, such as tolerances, apply at once."""
    if changed := _changed_settings(tables, monitor, Invalidates.TOTALS):
        raise InputError(
            f"{tables.monitor}: {changed[0]} has changed since its tables were published. Run `fairmon run`."
        )


def _changed_settings(tables: MonitorTables, monitor: Monitor, behind: Invalidates) -> list[str]:
    recorded = tables.value("SELECT arg_max(configuration, run_id) FROM own(runs)")
    # A run records its settings without their secrets.
    current = json.loads(redact(json.dumps(settings_behind(behind, model_of(monitor)))))
    return [key for key in changed_keys(recorded, current) if key in current]


def _why_empty(tables: MonitorTables, monitor: Monitor) -> str:
    ((first, last),) = tables.tuples("SELECT min(window_start), max(window_start) FROM own(windows)")
    if first is None:
        return "Nothing is published yet. Run `fairmon run`."
    span = f"{show_window(first, monitor)} to {show_window(last, monitor)}"
    return f"No {monitor.window} with rows starts in this period. Its windows start from {span}."
