"""How a monitor stands now."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from fairmon.auditing.pooling import Period, pool
from fairmon.auditing.verdicts.tables import check_columns
from fairmon.config import Monitor
from fairmon.config.checks import needs_labels
from fairmon.config.schedule import next_run
from fairmon.database import Connection, first_row, records
from fairmon.errors import InputError, OperationalError
from fairmon.incidents.alerts.actions import Standing, read_standings
from fairmon.sql import literal
from fairmon.text import plural

_RECENT_DAYS, _FEWEST_WINDOWS = 30, 3
# How long after its time a scheduled run may take to end.
_GRACE = timedelta(hours=1)


class LastRun(NamedTuple):
    ended_at: datetime
    outcome: str
    cause: str | None
    published_at: datetime | None


class Verdict(NamedTuple):
    """One check of one group, over a period."""

    period: Period
    check_name: str
    attributes: list[str]
    group_values: list[str | None]
    group: str
    status: str
    observed: float | None
    ci_low: float | None
    ci_high: float | None
    tolerance: float
    n: int
    reason: str


@dataclass(frozen=True)
class Health:
    name: str
    monitor: Monitor
    now: datetime
    last_run: LastRun | None = None
    newest_window: datetime | None = None
    newest_mature_window: datetime | None = None
    incidents: list[Standing] = field(default_factory=list)  # those that have not resolved
    n_waiting_alerts: int = 0
    verdicts: list[Verdict] = field(default_factory=list)
    note: str | None = None  # why there are no verdicts

    @property
    def next_run(self) -> datetime | None:
        schedule = self.monitor.schedule
        return next_run(schedule, self.last_run.ended_at) if schedule and self.last_run else None

    @property
    def problems(self) -> dict[str, str]:
        """What needs someone, gravest first, by the name that `state` takes from it."""
        outcome = self.last_run.outcome if self.last_run else None
        n_alarming = sum(standing.is_alarming for standing in self.incidents)
        found = {
            "never run": self.last_run is None and self.newest_window is None and "it has never run",
            "failed": outcome == "failed" and "the last run failed",
            "overdue": (due := self.next_run) and self.now > due + _GRACE and f"a run was due at {due:%Y-%m-%d %H:%M}",
            "undelivered": self.n_waiting_alerts and f"{plural(self.n_waiting_alerts, 'alert')} not delivered",
            "partial": outcome == "partial" and "the last run left something out",
            "incident": n_alarming and plural(n_alarming, "open incident"),
        }
        return {state: text for state, text in found.items() if isinstance(text, str)}

    @property
    def state(self) -> str:
        return next(iter(self.problems), "ok")

    @property
    def headline(self) -> str:
        quiet = [standing.state for standing in self.incidents if not standing.is_alarming]
        aside = [plural(quiet.count(state), f"{state} incident") for state in dict.fromkeys(quiet)]
        return "; ".join([*(self.problems.values() or ["ok" if aside else "ok, no open incident"]), *aside])

    @property
    def exit_status(self) -> int:
        return {"ok": 0, "incident": 1}.get(self.state, OperationalError.exit_status)


def read_health(published: Connection, name: str, monitor: Monitor, now: datetime) -> Health:
    mine = f"monitor = {literal(name)}"
    last_run = first_row(published, f"SELECT {', '.join(LastRun._fields)} FROM last_runs WHERE {mine}")
    newest, mature = first_row(
        published,
        f"SELECT max(window_start), max(window_start) FILTER (mature) FROM windows WHERE {mine} AND n_rows > 0",
    )
    waiting = records(published, f"SELECT DISTINCT alert_id FROM deliveries WHERE {mine} AND status = 'waiting'")
    verdicts, note = [], None
    try:
        verdicts = _recent_verdicts(published, name, monitor, newest, mature or newest) if newest else []
    except InputError as error:
        note = str(error)
    incidents = [standing for standing in read_standings(published, name, now) if standing.state != "resolved"]
    run = LastRun(*last_run) if last_run else None
    return Health(name, monitor, now, run, newest, mature, incidents, len(waiting), verdicts, note)


def _recent_verdicts(
    published: Connection, name: str, monitor: Monitor, newest: datetime, mature: datetime
) -> list[Verdict]:
    """Over the last month. For checks that need labels, that is the last month whose labels are in."""
    if mature == newest:
        return _pooled_verdicts(published, name, monitor, newest)
    early, late = (_pooled_verdicts(published, name, monitor, last) for last in (mature, newest))
    return [v for v in early if needs_labels(v.check_name)] + [v for v in late if not needs_labels(v.check_name)]


def _pooled_verdicts(published: Connection, name: str, monitor: Monitor, last: datetime) -> list[Verdict]:
    window_days = monitor.window_length / timedelta(days=1)
    n_windows = max(round(_RECENT_DAYS / window_days), _FEWEST_WINDOWS)
    start = last - timedelta(days=(n_windows - 0.5) * window_days)
    pooled = pool(published, name, monitor, start=start, end=last + timedelta(seconds=1))
    if pooled is None:
        return []
    groups = pooled.judgement.groups
    columns = {
        key: values.tolist() for key, values in check_columns(pooled.judgement).items() if key in Verdict._fields
    }
    verdicts = []
    for values in zip(*columns.values(), strict=True):
        row: dict[str, Any] = {key: None if v != v else v for key, v in zip(columns, values, strict=True)}
        group = row.pop("group")
        row["attributes"], row["group_values"] = groups.keys[group]
        verdicts.append(Verdict(period=pooled.periods[groups.part[group]], group=groups.names[group], **row))
    return verdicts
