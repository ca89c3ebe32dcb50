"""A monitor's health for those who may read audit.duckdb: in plain words, or as a document."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from itertools import product, zip_longest
from typing import Any

from fairmon.auditing.pooling.headline import describe_horizon
from fairmon.auditing.verdicts.verdict import FAIL, Cause
from fairmon.config.clock import show_window
from fairmon.config.terms import amount
from fairmon.errors import InputError
from fairmon.incidents.power import Detectable
from fairmon.incidents.wording import class_words
from fairmon.ingest.fates import describe_fates
from fairmon.metrics.segments import with_segment_apart
from fairmon.monitor.health import Health
from fairmon.monitor.recent_verdict import RecentVerdict, describe_failing
from fairmon.report.audit_summary import MARKS
from fairmon.report.incident_list import incident_document, incident_item
from fairmon.report.overview import MISCONFIGURED
from fairmon.report.page import Block, Items, Section, Table
from fairmon.report.sections.estimated_groups import with_notice
from fairmon.text import plural

_MOST_GROUPS = 20
_RECOVERING = "A verdict fails because it still pools the windows of an incident that has ended."
_DOUBTS: dict[str, str] = {Cause.TOO_FEW: "few", Cause.CLOSE_TO_LIMIT: "near"}


def caveats(health: Health) -> list[str]:
    """What fails with no incident, what the monitor cannot see, and what became of the rows that it did not use."""
    spots = [f"Blind spot: {spot.text}" for spot in health.blind_spots]
    failing = describe_failing(health.failing, health.monitor).values()
    recovering = [_RECOVERING] if health.is_recovering else []
    return [*failing, *recovering, *spots, *describe_fates(health.rows), *health.unknown_values, *health.rename_notes]


def status_section(health: Health, retraining_notes: Sequence[str], *, every_group: bool) -> Section:
    monitor, run, assessment = health.monitor, health.last_run, health.assessment
    facts = [f"Last run: {run.ended_at:%Y-%m-%d %H:%M} {monitor.timezone}."] if run else []
    if health.newest_window:
        facts.append(f"Newest {monitor.window}: {show_window(health.newest_window, monitor)}.")
        if monitor.label and (mature := health.newest_mature_window) != health.newest_window:
            facts.append(f"Labels are in up to {show_window(mature, monitor)}." if mature else "Labels are not in yet.")
    lines = [
        with_notice(" ".join(facts), monitor).strip(),
        f"Cause: {run.cause}" if run and run.cause else "",
        health.note or "",
    ]
    incidents = [incident_item(standing, monitor) for standing in health.incidents]
    blocks: list[Block] = [Items([*filter(None, lines), *incidents, *retraining_notes, *caveats(health)])]
    last_seen = {verdict.model_version: verdict.last_window for verdict in assessment.verdicts}
    versions = sorted(last_seen, key=lambda version: (last_seen[version], version), reverse=True)
    classes, tables = dict.fromkeys(verdict.class_name for verdict in assessment.verdicts), []
    for version, name in product(versions, classes):
        verdicts = [v for v in assessment.verdicts if (v.model_version, v.class_name) == (version, name)]
        detectable = [found for found in assessment.detectable if (version, found.class_name) == (versions[0], name)]
        tables += [_verdict_table(health, version, verdicts, detectable, every_group)] if verdicts else []
    for table, following in zip_longest(tables, tables[1:]):
        is_said_below = len(classes) > 1 and following and following.note == table.note
        blocks.append(replace(table, note="") if is_said_below else table)
    return Section(f"{health.name}: {health.headline}.", blocks)


def _verdict_table(
    health: Health, version: str, verdicts: list[RecentVerdict], detectable: list[Detectable], every_group: bool
) -> Table:
    by_group: dict[str, dict[str, RecentVerdict]] = {}
    for verdict in sorted(verdicts, key=lambda verdict: len(verdict.attributes)):
        by_group.setdefault(verdict.group, {})[verdict.check_name] = verdict
    tolerances = {verdict.check_name: verdict.tolerance for verdict in verdicts}
    smallest = {(found.group, found.check_name): found.smallest for found in detectable}
    ranked = sorted(by_group, key=lambda group: min((v.status != FAIL, v.group_rank) for v in by_group[group].values()))
    shown = set(ranked if every_group else ranked[:_MOST_GROUPS])

    def in_units(check: str) -> bool:
        return health.monitor.is_regression and check == "calibration"

    def figure(check: str, value: float | None, otherwise: str) -> str:
        return otherwise if value is None else amount(value) if in_units(check) else f"{value:.3f}"

    def cell(group: str, check: str) -> str:
        if (verdict := by_group[group].get(check)) is None:
            return ""
        text = f"{_DOUBTS.get(verdict.cause, MARKS[verdict.status].text):4} {figure(check, verdict.observed, '-'):>5}"
        return f"{text} [{figure(check, smallest[group, check], 'none')}]" if (group, check) in smallest else text

    rows: list[list[str | int]] = [
        [
            group,
            max(verdict.n for verdict in found.values()),
            _n_windows(found.values()),
            *(cell(group, check) for check in tolerances),
        ]
        for group, found in by_group.items()
        if group in shown
    ]
    limits = (amount(limit) if in_units(check) else f"{limit:.3g}" for check, limit in tolerances.items())
    rows.append(["(tolerance)", "", "", *(f"{'':5}{limit}" for limit in limits)])
    notes = ["few: too few people to tell. near: close to the limit. ?: inconclusive for another cause."]
    notes.append(describe_horizon(health.monitor))
    if smallest:
        notes.append("[ ]: the smallest drift that the group's volume could reveal in a month.")
    if hidden := by_group.keys() - shown:
        n_failing = len(hidden & {verdict.group for verdict in verdicts if verdict.status == FAIL})
        notes.append(f"Not shown: {plural(len(hidden), 'group')}, of which {n_failing} fail. Add --all.")
    header = ["group", "rows", f"{health.monitor.window}s", *tolerances]
    return Table(header, rows, _heading(health, version, verdicts), " ".join(notes))


def _n_windows(verdicts: Iterable[RecentVerdict]) -> str:
    """One count, or that of each check in turn."""
    counts = [str(verdict.n_windows or "-") for verdict in verdicts]
    return "/".join(counts if len(set(counts)) > 1 else counts[:1])


def _heading(health: Health, version: str, verdicts: list[RecentVerdict]) -> str:
    checks: dict[str, dict[str, None]] = {}
    for verdict in verdicts:
        checks.setdefault(show_window(verdict.last_window, health.monitor), {})[verdict.check_name] = None
    spans = [f"{span} ({', '.join(names)})" if len(checks) > 1 else span for span, names in checks.items()]
    of_class = f" for {class_words(verdicts[0].class_name)}" if health.monitor.is_multiclass else ""
    return f"Verdicts{of_class}{f' on model {version}' if version else ''}, pooled up to {' and '.join(spans)}:"


def status_document(health: Health) -> dict[str, Any]:
    assessment = health.assessment
    return {
        "monitor": health.name,
        "state": health.state,
        "headline": health.headline,
        "last_run": health.last_run and asdict(health.last_run),
        "next_run": health.next_run,
        "newest_window": health.newest_window,
        "newest_mature_window": health.newest_mature_window,
        "is_history": health.is_history,
        "waiting_alerts": health.n_waiting_alerts,
        "incidents": [incident_document(standing, health.monitor) for standing in health.incidents],
        "blind_spots": [asdict(spot) for spot in health.blind_spots],
        "verdicts": [
            with_segment_apart(asdict(verdict))
            | {"model_version": verdict.model_version or None, "group": verdict.group}
            for verdict in assessment.verdicts
        ],
        "rows": [asdict(count) for count in health.rows],
        "note": " ".join(filter(None, [health.note, *health.unknown_values, *health.rename_notes])) or None,
        "detectable": [with_segment_apart(asdict(found)) for found in assessment.detectable],
    }


def mistake_document(name: str, mistake: InputError) -> dict[str, Any]:
    """With the keys of `status_document`."""
    unknown = dict.fromkeys(("last_run", "next_run", "newest_window", "newest_mature_window"))
    unknown |= dict.fromkeys(("is_history", "waiting_alerts"))
    empty: dict[str, Any] = {key: [] for key in ("incidents", "blind_spots", "verdicts", "rows", "detectable")}
    state = {"monitor": name, "state": "misconfigured", "headline": MISCONFIGURED, "note": str(mistake)}
    return state | unknown | empty
