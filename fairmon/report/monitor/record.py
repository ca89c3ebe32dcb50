"""One monitor's published tables over one period, pooled and made safe to show."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from fairmon.auditing.disclosure.policy import disclose
from fairmon.auditing.pooling import Pooled, pool
from fairmon.config import Monitor
from fairmon.config.clock import show_window, window_step
from fairmon.config.secrets import redact
from fairmon.database import Connection, first_row, records
from fairmon.errors import InputError
from fairmon.report.sections.view import View
from fairmon.sql import literal

# The published totals were made with these. Others, such as tolerances and min_cell, apply as they are now.
_IN_THE_TOTALS = (
    *("score", "label", "decision", "threshold", "positive", "selected", "weight", "person", "where", "raw_score"),
    *("bands", "labels_for_decision", "missing_label", "model_version", "window", "timezone", "label_delay"),
)


@dataclass(frozen=True)
class Record:
    published: Connection
    name: str
    monitor: Monitor
    start: datetime  # of the first window
    end: datetime  # of the last
    is_latest: bool  # no window comes after
    pooled: Pooled

    @classmethod
    def read(
        cls, published: Connection, name: str, monitor: Monitor, start: datetime | None, end: datetime | None
    ) -> "Record | None":
        """None if the period has no rows."""
        _refuse_changed_settings(published, name, monitor)
        if (pooled := pool(published, name, monitor, start=start, end=end)) is None:
            return None
        first, last, is_latest = first_row(
            published,
            f"SELECT min(window_start) FILTER (inside), max(window_start) FILTER (inside) + {window_step(monitor)}, "
            f"arg_max(inside, window_start) FROM (SELECT window_start, {_between(start, end)} AS inside "
            f"FROM windows WHERE monitor = {literal(name)})",
        )
        return cls(published, name, monitor, first, last, is_latest, pooled)

    @cached_property
    def view(self) -> View:
        measured, judgement, periods = self.pooled.measured, self.pooled.judgement, self.pooled.periods
        latest_first = sorted(range(len(periods)), key=lambda k: (periods[k].last_window, periods[k].first_window))[
            ::-1
        ]
        shown = disclose(measured, judgement, self.monitor.min_cell)
        return View(self.monitor, measured, judgement, shown, [p.model_version for p in periods], latest_first)

    @property
    def own(self) -> str:
        """SQL for this monitor's rows."""
        return f"monitor = {literal(self.name)}"

    @property
    def inside(self) -> str:
        """SQL for this monitor's windows in the period."""
        return f"{self.own} AND {_between(self.start, self.end)}"

    def rows(self, sql: str) -> list[dict[str, Any]]:
        return records(self.published, sql)

    @cached_property
    def window_edges(self) -> list[datetime]:
        starts = self.rows(f"SELECT DISTINCT window_start FROM windows WHERE {self.inside} ORDER BY 1")
        return [*(row["window_start"] for row in starts), self.end]

    def when(self, moment: datetime) -> str:
        return show_window(moment, self.monitor)

    def window_of(self, start: datetime) -> str:
        return f"the {self.monitor.window} of {self.when(start)}"

    @property
    def span(self) -> str:
        return f"{self.when(self.start)} to {self.when(self.end - timedelta(minutes=1))}"

    def find(self, name: str, version: str | None) -> int | None:
        """The group of this name under this model version, if it has rows in the period."""
        return self._positions.get((name, version or None))

    @cached_property
    def _positions(self) -> dict[tuple[str, str | None], int]:
        groups, versions = self.view.groups, self.view.versions
        return {(name, versions[groups.part[g]]): g for g, name in enumerate(groups.names)}


def _refuse_changed_settings(published: Connection, name: str, monitor: Monitor) -> None:
    """A report would state the new settings beside the old figures."""
    (last,) = first_row(published, f"SELECT arg_max(configuration, run_id) FROM runs WHERE monitor = {literal(name)}")
    now = json.loads(redact(json.dumps({key: getattr(monitor, key) for key in _IN_THE_TOTALS})))
    if changed := last and [key for key in now if json.loads(last)[key] != now[key]]:
        raise InputError(f"{name}: {changed[0]} has changed since its tables were published. Run `fairmon run`.")


def _between(start: datetime | None, end: datetime | None) -> str:
    return f"window_start >= {literal(start or datetime.min)} AND window_start < {literal(end or 'infinity')}"
