"""Health as Prometheus gauges, under the privacy rule."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from prometheus_client import CollectorRegistry, Gauge, write_to_textfile

from fairmon.auditing.disclosure.policy import disclose
from fairmon.auditing.pooling import pool
from fairmon.auditing.verdicts.tables import check_columns
from fairmon.auditing.verdicts.verdict import FAIL, INCONCLUSIVE, PASS
from fairmon.config import Project
from fairmon.config.clock import local_now
from fairmon.database import Connection, first_row, records
from fairmon.errors import FairmonError, OperationalError
from fairmon.incidents.alerts.actions import STATES
from fairmon.incidents.alerts.text import inert
from fairmon.metrics.groups import group_name
from fairmon.monitor.health import Health, LastRun, read_health
from fairmon.sql import literal
from fairmon.store.published import open_published

# Each gauge's meaning, and its labels after `monitor`.
GAUGES = {
    "last_run_timestamp_seconds": ("When the last run ended", ()),
    "last_run_success": ("1 if the last run neither failed nor left something out", ()),
    "next_run_timestamp_seconds": ("When the schedule next calls for a run", ()),
    "newest_window_timestamp_seconds": ("When the newest window with rows starts", ()),
    "alerts_waiting": ("Alerts that some receiver has not accepted yet", ()),
    "incidents": ("Incidents that have not resolved", ("state",)),
    "incident_info": ("1 for each such incident", ("incident_id", "check", "group", "model_version", "state")),
    "verdicts": ("Groups with each verdict, pooled over the last month", ("check", "status")),
    "check_observed": ("The figure in the last window that has ended", ("check", "group", "model_version")),
    "check_tolerance": ("The check's tolerance", ("check",)),
}
_MOST_GROUP_SERIES = 1000

Sample = tuple[str, Sequence[str], float]


def registry_of(published: Connection | None, healths: Sequence[Health]) -> CollectorRegistry:
    registry = CollectorRegistry()
    gauges = {
        name: Gauge(f"fairmon_{name}", f"{meaning}.", ["monitor", *labels], registry=registry)
        for name, (meaning, labels) in GAUGES.items()
    }
    for health in healths:
        for name, labels, value in [*_samples(health), *(_figures(published, health) if published else ())]:
            # Alertmanager puts labels into chat messages as they are.
            gauges[name].labels(health.name, *map(inert, labels)).set(value)
    return registry


def write_metrics(project: Project, name: str, *, has_failed: bool = False) -> None:
    """Replace the monitor's text file, if it has one. `has_failed` holds even where the store could not record it."""
    monitor = project.monitor(name)
    if monitor.alerts.prometheus_dir is None:
        return
    now = local_now(monitor)
    failure = LastRun(now, "failed", None, None)
    try:
        with open_published(project.store) as published:
            health = read_health(published, name, monitor, now)
            registry = registry_of(published, [replace(health, last_run=failure) if has_failed else health])
    except FairmonError:
        if not has_failed:
            raise
        registry = registry_of(None, [Health(name, monitor, now, failure)])
    path = project.folder / Path(monitor.alerts.prometheus_dir).expanduser() / f"fairmon_{name}.prom"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_to_textfile(str(path), registry)
    except OSError as error:
        raise OperationalError(f"alerts.prometheus_dir: {path} cannot be written. {error.strerror}.") from error


def _samples(health: Health) -> Iterator[Sample]:
    run = health.last_run
    times = {"last_run": run and run.ended_at, "next_run": health.next_run, "newest_window": health.newest_window}
    for name, time in times.items():
        if isinstance(time, datetime):
            yield f"{name}_timestamp_seconds", (), time.replace(tzinfo=ZoneInfo(health.monitor.timezone)).timestamp()
    yield "last_run_success", (), bool(run and run.outcome == "completed")
    if health.newest_window is None:
        return
    yield "alerts_waiting", (), health.n_waiting_alerts
    for state in STATES:
        yield "incidents", [state], sum(standing.state == state for standing in health.incidents)
    for standing in health.incidents:
        found = standing.incident
        yield (
            "incident_info",
            [found.incident_id, found.check_name, found.group, found.model_version, standing.state],
            1,
        )
    counts = Counter((verdict.check_name, verdict.status) for verdict in health.verdicts)
    for check, tolerance in {verdict.check_name: verdict.tolerance for verdict in health.verdicts}.items():
        yield "check_tolerance", [check], tolerance
        for status in (FAIL, INCONCLUSIVE, PASS):
            yield "verdicts", [check, status], counts[check, status]


def _figures(published: Connection, health: Health) -> Iterator[Sample]:
    """From one settled window. Figures over a sliding period would give away the few rows that join it each day."""
    mine = f"monitor = {literal(health.name)}"
    settled = "NOT provisional AND n_rows > 0" + (" AND mature" if health.monitor.label else "")
    (start,) = first_row(published, f"SELECT max(window_start) FROM windows WHERE {mine} AND {settled}")
    if start is None or health.note:
        return
    pooled = pool(published, health.name, health.monitor, start=start, end=start + timedelta(seconds=1))
    if pooled is None:
        return
    judgement = disclose(pooled.measured, pooled.judgement, health.monitor.min_cell).redact(pooled.judgement)
    groups, columns = judgement.groups, check_columns(judgement)
    allowed = {
        (check, groups.names[group], pooled.periods[groups.part[group]].model_version or "")
        for check, group, observed in zip(columns["check_name"], columns["group"], columns["observed"], strict=True)
        if observed == observed
    }
    rows = records(
        published,
        f"FROM check_results WHERE {mine} AND window_start = {literal(start)} AND observed IS NOT NULL "
        f"ORDER BY len(attributes), n DESC, group_values, check_name LIMIT {_MOST_GROUP_SERIES}",
    )
    for row in rows:
        labels = row["check_name"], group_name(row["attributes"], row["group_values"]), row["model_version"] or ""
        if labels in allowed:
            yield "check_observed", labels, round(row["observed"], 4)
