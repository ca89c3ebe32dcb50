"""How a monitor stands now."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from fairmon.auditing.verdicts.verdict import FAIL
from fairmon.config import Monitor, Project
from fairmon.config.clock import local_now, show_window
from fairmon.config.schedule import next_run
from fairmon.errors import InputError, OperationalError
from fairmon.incidents.alerts.actions import Standing, stored_standings
from fairmon.ingest.fates import RowCount
from fairmon.monitor.assessment import Assessment, newest_windows, read_assessment
from fairmon.monitor.blind_spots import LOG_ENDED, BlindSpot
from fairmon.monitor.last_run import PARTIAL, LastRun, read_last_run
from fairmon.monitor.recent_verdict import RecentVerdict, checks_of, without_incident
from fairmon.monitor.renames import possible_renames
from fairmon.store.row_counts import read_row_counts
from fairmon.store.run_notes import FAILED
from fairmon.store.tables import MonitorTables
from fairmon.text import plural

# How long after its time a scheduled run may take to end.
_GRACE = timedelta(hours=1)
# Without a schedule no run is overdue, but an "ok" that is older than this is dated.
_LONG_AGO = timedelta(days=2)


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
    assessment: Assessment = field(default_factory=Assessment)
    rows: list[RowCount] = field(default_factory=list)
    unknown_values: list[str] = field(default_factory=list)  # the sentence that names them, if there are any
    note: str | None = None  # why there are no verdicts
    rename_notes: list[str] = field(default_factory=list)
    failing: list[RecentVerdict] = field(default_factory=list)  # those that no incident accounts for
    is_recovering: bool = False  # a verdict fails on the rows of an incident that has ended

    @property
    def next_run(self) -> datetime | None:
        schedule = self.monitor.schedule
        return next_run(schedule, self.last_run.ended_at) if schedule and self.last_run else None

    @property
    def blind_spots(self) -> list[BlindSpot]:
        return self.assessment.blind_spots

    @property
    def problems(self) -> dict[str, str]:
        """What needs someone, gravest first, by the name that `state` takes from it."""
        outcome, found = self.last_run.outcome if self.last_run else None, {}
        if self.last_run is None and self.newest_window is None:
            found["never run"] = "it has never run"
        if outcome == FAILED:
            found["failed"] = "the last run failed"
        if (due := self.next_run) and self.now > due + _GRACE:
            found["overdue"] = f"a run was due at {due:%Y-%m-%d %H:%M}"
        if self.n_waiting_alerts:
            found["undelivered"] = f"{plural(self.n_waiting_alerts, 'alert')} not delivered"
        if outcome == PARTIAL:
            found["partial"] = "the last run left something out"
        if n_alarming := sum(standing.is_alarming for standing in self.incidents):
            found["incident"] = plural(n_alarming, "open incident")
        if causes := [spot.cause for spot in self.blind_spots if spot.is_blinding]:
            found["blind"] = f"it cannot see ({', '.join(dict.fromkeys(causes))})"
        if checks := checks_of(self.failing):
            found["failing"] = f"recent windows fail {', '.join(checks)}"
        return found

    @property
    def is_history(self) -> bool:
        """Whether no run has found the log up to date, so that the state says nothing of today."""
        return any(spot.cause == LOG_ENDED for spot in self.blind_spots)

    @property
    def state(self) -> str:
        return next(iter(self.problems), "ok")

    @property
    def quiet_incidents(self) -> list[str]:
        """Such as "2 muted incidents"."""
        states = [standing.state for standing in self.incidents if not standing.is_alarming]
        return [plural(states.count(state), f"{state} incident") for state in dict.fromkeys(states)]

    @property
    def headline(self) -> str:
        findings = [*self.problems.values()]
        if not findings:
            findings = ["ok" if self.incidents else "ok, no open incident"]
            if self.is_history and self.newest_window:
                findings[0] += f" up to {show_window(self.newest_window, self.monitor)}, where the log ends"
            elif (run := self.last_run) and not self.next_run and self.now - run.ended_at > _LONG_AGO:
                findings[0] += f" up to {run.ended_at:%Y-%m-%d}, when it last ran"
        return "; ".join([*findings, *self.quiet_incidents])

    @property
    def exit_status(self) -> int:
        return {"ok": 0, "incident": 1, "failing": 1}.get(self.state, OperationalError.exit_status)


def read_health(published: MonitorTables, project: Project) -> Health:
    name, monitor = published.monitor, project.monitor(published.monitor)
    now, note = local_now(monitor), None
    try:
        assessment = read_assessment(published, monitor, now)
    except InputError as error:
        assessment, note = Assessment(), str(error)
    unknown = dict(published.tuples("SELECT attribute, list(value) FROM own(unknown_groups) GROUP BY ALL ORDER BY 1"))
    standings = stored_standings(published, now)
    unresolved = [standing for standing in standings if standing.state != "resolved"]
    fails = [verdict for verdict in assessment.verdicts if verdict.status == FAIL]
    fails = without_incident(fails, unresolved)
    failing = without_incident(fails, standings)
    return Health(
        name,
        monitor,
        now,
        read_last_run(published, project.store, now, monitor.longest_run),
        *newest_windows(published),
        incidents=unresolved,
        n_waiting_alerts=published.value(
            "SELECT count(DISTINCT alert_id) FROM own(deliveries) WHERE status = 'waiting'"
        ),
        assessment=assessment,
        rows=read_row_counts(published),
        unknown_values=monitor.unknown_values.describe(unknown, unknown.values()),
        note=note,
        rename_notes=[rename.text for rename in possible_renames(published, project)],
        failing=failing,
        is_recovering=len(fails) > len(failing),
    )
