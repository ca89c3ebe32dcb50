"""Health as Prometheus gauges, under the privacy rule."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote
from zoneinfo import ZoneInfo

from prometheus_client import CollectorRegistry, Gauge, Metric, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from fairmon.auditing.disclosure.policy import Disclosure
from fairmon.auditing.pooling.periods import Pooled
from fairmon.auditing.verdicts.verdict import FAIL, INCONCLUSIVE, PASS
from fairmon.config import Monitor, Project
from fairmon.config.clock import now_in
from fairmon.errors import InputError, OperationalError
from fairmon.incidents.alerts.actions import STATES
from fairmon.incidents.alerts.text import inert
from fairmon.incidents.disclosure import pooled_and_shown
from fairmon.incidents.same_fault import is_story
from fairmon.metrics.groups import group_name
from fairmon.monitor.contacts import Contact, prometheus_name
from fairmon.monitor.health import Health, read_health
from fairmon.monitor.last_run import COMPLETED
from fairmon.monitor.recent_verdict import RecentVerdict
from fairmon.sql import literal
from fairmon.store.layout import STORE_FILE, monitor_folder, monitors_with, write_whole
from fairmon.store.published import open_published
from fairmon.store.tables import MonitorTables

# Each gauge's meaning, and its labels after `monitor`.
GAUGES = {
    "last_run_timestamp_seconds": ("When the last run ended", ()),
    "last_run_success": ("1 if the last run neither failed nor left something out", ()),
    "next_run_timestamp_seconds": ("When the schedule next calls for a run", ()),
    "newest_window_timestamp_seconds": ("When the newest window with rows starts", ()),
    "alerts_waiting": ("Alerts that some receiver has not accepted yet", ()),
    "blind": ("1 if the monitor cannot see, so that having no incident proves nothing", ()),
    "blind_spot_info": ("1 for each cause for which a check cannot judge some group", ("cause", "check")),
    "incidents": ("Incidents that have not resolved", ("state",)),
    "incident_info": (
        "1 for each such incident, and for each open part of it",
        ("incident_id", "check", "group", "model_version", "state", "part_of"),
    ),
    "verdicts": ("Groups with each verdict, pooled over recent windows", ("check", "status")),
    "inconclusive_verdicts": ("The inconclusive ones, by their cause", ("check", "cause")),
    "verdict_windows_max": ("The most windows that any of a check's verdicts pools", ("check",)),
    "failing_verdicts": ("Failing verdicts that no incident accounts for", ("check",)),
    "check_observed": ("The figure in the last window that has ended", ("check", "group", "model_version")),
    "check_tolerance": ("The check's tolerance", ("check",)),
}
_CLASS = "class"
_MOST_GROUP_SERIES = 1000
_WRITTEN = "prometheus.json"
# A file's first line. The path starts at the file's folder, so that it holds in a copy of the project.
_OWNER = "# From the store "


class Reading(NamedTuple):
    gauge: str
    value: float
    labels: Sequence[str] = ()
    class_name: str | None = None


class _Gauges(CollectorRegistry):
    """Every gauge can have the label `class`. A series that is of no class, or part of nothing, lacks that label."""

    def collect(self) -> Iterator[Metric]:
        for family in super().collect():
            for sample in family.samples:
                for label in (_CLASS, "part_of"):
                    if sample.labels.get(label) == "":
                        del sample.labels[label]
            yield family


def exposition(readings: dict[str, Iterable[Reading]]) -> str:
    """Each monitor's readings, in Prometheus's text format."""
    registry = _Gauges()
    gauges = {
        name: Gauge(f"fairmon_{name}", f"{meaning}.", ["monitor", *labels, _CLASS], registry=registry)
        for name, (meaning, labels) in GAUGES.items()
    }
    for monitor, its_readings in readings.items():
        for gauge, value, labels, class_name in its_readings:
            # Alertmanager puts labels into chat messages as they are.
            gauges[gauge].labels(monitor, *map(inert, [*labels, class_name or ""])).set(value)
    return generate_latest(registry).decode()


def readings_of(published: MonitorTables, health: Health) -> list[Reading]:
    readings = list(_state(health))
    # The groups in the configuration may no longer be those of the tables.
    with suppress(InputError):
        readings += _figures(published, health.monitor)
    return readings


def write_metrics(project: Project, name: str) -> None:
    """Replace the monitor's text file, if it has one."""
    if path := Contact.of(project, name).prometheus_file:
        with open_published(project.store) as connection:
            published = MonitorTables.published(connection, name)
            _write(path, project.store, name, readings_of(published, read_health(published, project)))


def write_failure(contact: Contact) -> None:
    """Say that a run has just failed. The other gauges stay: an incident that vanished would read as an all-clear."""
    if contact.prometheus_file is None:
        return
    ended_at = _seconds(now_in(contact.timezone), contact.timezone)
    failure = [Reading("last_run_success", 0), Reading("last_run_timestamp_seconds", ended_at)]
    _write(contact.prometheus_file, contact.store, contact.name, [*_read(contact.prometheus_file), *failure])


def remove_stale_files(project: Project, running: str) -> list[str]:
    """Those of monitors that were removed, renamed or given another folder, which would page for ever.

    The result is a sentence on each that has to be removed by hand.
    """
    files = {name: Contact.of(project, name).prometheus_file for name in project.monitors}
    folders, notes = {file.parent for file in files.values() if file}, []
    for name in monitors_with(project.store, STORE_FILE):
        config, file = _last_written(project.store, name)
        # Two configurations in one folder share a store by default.
        is_anothers = config and project.folder / config != project.config and (project.folder / config).exists()
        if name in project.mistakes or is_anothers:
            continue
        # The first release noted neither.
        written = [folder / prometheus_name(name) for folder in folders] if config is None else []
        for path in {*written, *([Path(file)] if file else [])} - set(files.values()):
            if other_owner(path, project.store):
                continue
            # A copy of a project has the original's paths on record.
            if path.parent in folders or path.is_relative_to(project.folder) or name not in files:
                try:
                    path.unlink(missing_ok=True)
                except OSError as error:
                    notes.append(f"Remove {path}, which no monitor writes any more. {error.strerror}.")
    now = [project.config and project.config.name, files[running] and str(files[running])]
    if now != _last_written(project.store, running):
        write_whole(monitor_folder(project.store, running) / _WRITTEN, json.dumps(now), mode=0o600)
    return notes


def _last_written(store: Path, name: str) -> list[Any]:
    """The configuration file that a monitor last ran from, and the Prometheus file that it then had."""
    with suppress(OSError, ValueError):
        return list(json.loads((monitor_folder(store, name) / _WRITTEN).read_text()))
    return [None, None]


def _read(path: Path) -> list[Reading]:
    try:
        families = list(text_string_to_metric_families(path.read_text(encoding="utf-8")))
    except (OSError, ValueError):
        return []
    return [
        Reading(gauge, sample.value, [sample.labels.get(k, "") for k in GAUGES[gauge][1]], sample.labels.get(_CLASS))
        for family in families
        if (gauge := family.name.removeprefix("fairmon_")) in GAUGES
        for sample in family.samples
    ]


def other_owner(path: Path, store: Path) -> Path | None:
    """The store that wrote the file, if that is another and is still there."""
    with suppress(OSError, ValueError), path.open(encoding="utf-8") as file:
        if (line := file.readline().rstrip("\n")).startswith(_OWNER):
            owner = (path.parent.resolve() / unquote(line.removeprefix(_OWNER))).resolve()
            if owner != store.resolve() and owner.exists():
                return owner
    return None


def _write(path: Path, store: Path, name: str, readings: list[Reading]) -> None:
    if owner := other_owner(path, store):
        raise OperationalError(
            f"alerts.prometheus_dir: {path} belongs to a monitor of the same name, whose store is {owner}. "
            "Give one of them another name or folder, or remove the file if that monitor no longer runs."
        )
    own = quote(os.path.relpath(store.resolve(), path.parent.resolve()))
    try:
        write_whole(path, f"{_OWNER}{own}\n{exposition({name: readings})}", mode=0o644)
    except OSError as error:
        raise OperationalError(f"alerts.prometheus_dir: {path} cannot be written. {error.strerror}.") from error


def _seconds(time: datetime, timezone: str) -> float:
    return time.replace(tzinfo=ZoneInfo(timezone)).timestamp()


def _state(health: Health) -> Iterator[Reading]:
    run = health.last_run
    times = {"last_run": run and run.ended_at, "next_run": health.next_run, "newest_window": health.newest_window}
    for name, time in times.items():
        if isinstance(time, datetime):
            yield Reading(f"{name}_timestamp_seconds", _seconds(time, health.monitor.timezone))
    yield Reading("last_run_success", bool(run and run.outcome == COMPLETED))
    if health.newest_window is None:
        return
    yield Reading("alerts_waiting", health.n_waiting_alerts)
    yield Reading("blind", "blind" in health.problems)
    for spot in health.blind_spots:
        yield from (Reading("blind_spot_info", 1, [spot.cause, check], spot.class_name) for check in spot.checks)
    for state in STATES:
        yield Reading("incidents", sum(standing.state == state for standing in health.incidents), [state])
    for standing in health.incidents:
        fault = standing.incident
        parts = [part for part in standing.other_parts if is_story(standing.parts) and not part.resolved_window]
        for found, part_of in [(fault, ""), *((part, fault.incident_id) for part in parts)]:
            labels = [found.incident_id, found.check_name, found.group, found.model_version, standing.state, part_of]
            yield Reading("incident_info", 1, labels, found.class_name)
    for of_class in dict.fromkeys(verdict.class_name for verdict in health.assessment.verdicts):
        verdicts, failing = (
            [v for v in of if v.class_name == of_class] for of in (health.assessment.verdicts, health.failing)
        )
        yield from (reading._replace(class_name=of_class) for reading in _verdicts(verdicts, failing))


def _verdicts(verdicts: Sequence[RecentVerdict], failing: Sequence[RecentVerdict]) -> Iterator[Reading]:
    counts = Counter((verdict.check_name, verdict.status) for verdict in verdicts)
    doubts = Counter((verdict.check_name, verdict.cause) for verdict in verdicts if verdict.status == INCONCLUSIVE)
    yield from (Reading("inconclusive_verdicts", count, labels) for labels, count in doubts.items())
    for check, tolerance in {verdict.check_name: verdict.tolerance for verdict in verdicts}.items():
        yield Reading("check_tolerance", tolerance, [check])
        yield Reading("verdict_windows_max", max(v.n_windows or 0 for v in verdicts if v.check_name == check), [check])
        yield Reading("failing_verdicts", sum(verdict.check_name == check for verdict in failing), [check])
        for status in (FAIL, INCONCLUSIVE, PASS):
            yield Reading("verdicts", counts[check, status], [check, status])


def _figures(published: MonitorTables, monitor: Monitor) -> Iterator[Reading]:
    """From one settled window. Figures over a sliding period would give away the few rows that join it each day."""
    settled = "NOT provisional AND n_rows > 0" + (" AND mature" if monitor.label else "")
    start = published.value(f"SELECT max(window_start) FROM own(windows) WHERE {settled}")
    for pooled, shown in (
        pooled_and_shown(published, monitor, start, start + timedelta(seconds=1)).values() if start else ()
    ):
        yield from _allowed_figures(published, start, pooled, shown)


def _allowed_figures(published: MonitorTables, start: datetime, pooled: Pooled, shown: Disclosure) -> Iterator[Reading]:
    judgement = shown.redact(pooled.judgement)
    groups, spec = judgement.groups, judgement.spec
    of_class = f"class_name = {literal(spec.class_name)}" if spec.class_name else "class_name IS NULL"
    allowed = {
        (check, groups.names[group], pooled.periods[groups.part[group]].model_version)
        for check, verdicts in judgement.checks.items()
        for group, observed in zip(verdicts.group, verdicts.observed, strict=True)
        if observed == observed
    }
    most = int(_MOST_GROUP_SERIES * spec.budget_share)  # classes share the limit too
    for check, attributes, values, version, observed in published.tuples(
        "SELECT check_name, attributes, group_values, model_version, observed FROM own(check_results) "
        f"WHERE window_start = {literal(start)} AND observed IS NOT NULL AND {of_class} "
        f"ORDER BY len(attributes), n DESC, group_values, check_name LIMIT {most}"
    ):
        if (labels := (check, group_name(attributes, values), version)) in allowed:
            yield Reading("check_observed", round(observed, 4), labels, spec.class_name)
