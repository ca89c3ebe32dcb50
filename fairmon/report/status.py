"""A monitor's health for those who may read audit.duckdb: in plain words, or as a document."""

from dataclasses import asdict
from typing import Any

from fairmon.auditing.verdicts.verdict import FAIL, INCONCLUSIVE, PASS
from fairmon.config.clock import show_window
from fairmon.incidents.power import Detectable
from fairmon.monitor.health import Health, Verdict
from fairmon.report.terminal import paragraph, table
from fairmon.text import plural

_MARKS = {PASS: "ok", FAIL: "FAIL", INCONCLUSIVE: "?"}
_MOST_GROUPS = 20


def describe(health: Health, detectable: list[Detectable], *, every_group: bool) -> str:
    monitor, run = health.monitor, health.last_run
    facts = [f"Last run: {run.ended_at:%Y-%m-%d %H:%M} {monitor.timezone}."] if run else []
    if health.newest_window:
        facts.append(f"Newest {monitor.window}: {show_window(health.newest_window, monitor)}.")
        if monitor.label and (mature := health.newest_mature_window) != health.newest_window:
            facts.append(f"Labels are in up to {show_window(mature, monitor)}." if mature else "Labels are not in yet.")
    lines = [" ".join(facts), run and run.cause and f"Cause: {run.cause}", health.note]
    lines += [" ".join(standing.describe(monitor)) for standing in health.incidents]
    head = [f"{health.name}: {health.headline}.", *(paragraph(line, indent=2, hanging=2) for line in lines if line)]
    last_seen = {verdict.period.model_version: verdict.period.last_window for verdict in health.verdicts}
    versions = sorted(last_seen, key=lambda version: (last_seen[version], version or ""), reverse=True)
    tables = [
        _verdict_table(health, version, detectable if version == versions[0] else [], every_group)
        for version in versions
    ]
    return "\n\n".join(["\n".join(head), *tables])


def _verdict_table(health: Health, version: str | None, detectable: list[Detectable], every_group: bool) -> str:
    verdicts = [verdict for verdict in health.verdicts if verdict.period.model_version == version]
    by_group: dict[str, dict[str, Verdict]] = {}
    for verdict in sorted(verdicts, key=lambda verdict: len(verdict.attributes)):
        by_group.setdefault(verdict.group, {})[verdict.check_name] = verdict
    checks = list(dict.fromkeys(verdict.check_name for verdict in verdicts))
    smallest = {(found.group, found.check_name): found for found in detectable}
    size = {group: max(verdict.n for verdict in found.values()) for group, found in by_group.items()}
    failing = {verdict.group for verdict in verdicts if verdict.status == FAIL}
    depth = {verdict.group: len(verdict.attributes) for verdict in verdicts}
    ranked = sorted(by_group, key=lambda group: (group not in failing, depth[group], -size[group]))
    shown = set(ranked if every_group else ranked[:_MOST_GROUPS])

    def cell(group: str, check: str) -> str:
        if (verdict := by_group[group].get(check)) is None:
            return ""
        text = f"{_MARKS[verdict.status]:4} {'-' if verdict.observed is None else f'{verdict.observed:.3f}':>5}"
        if (found := smallest.get((group, check))) is None:
            return text
        return f"{text} [{'none' if found.smallest is None else f'{found.smallest:.3f}'}]"

    rows = [[g, f"{size[g]:,}", *(cell(g, check) for check in checks)] for g in by_group if g in shown]
    tolerances = {verdict.check_name: f"{verdict.tolerance:.3g}" for verdict in verdicts}
    rows.append(["(tolerance)", "", *(f"{'':5}{tolerances[check]}" for check in checks)])
    lines = [paragraph(_heading(health, version, verdicts), indent=2)]
    lines += [f"  {line}" for line in table(["group", "rows", *checks], rows, right=[1]).splitlines()]
    if hidden := by_group.keys() - shown:
        lines.append(f"  Not shown: {plural(len(hidden), 'group')}, of which {len(hidden & failing)} fail. Add --all.")
    legend = "  ?: inconclusive"
    if smallest:
        legend += "   [ ]: the smallest drift that the group's volume could reveal in a month"
    return "\n".join([*lines, legend])


def _heading(health: Health, version: str | None, verdicts: list[Verdict]) -> str:
    checks: dict[str, dict[str, None]] = {}
    for verdict in verdicts:
        first, last = (show_window(start, health.monitor) for start in verdict.period[1:])
        checks.setdefault(first if first == last else f"{first} to {last}", {})[verdict.check_name] = None
    spans = [f"{span} ({', '.join(names)})" if len(checks) > 1 else span for span, names in checks.items()]
    return f"Verdicts{f' on model {version}' if version else ''}, pooled over {' and '.join(spans)}:"


def document(health: Health, detectable: list[Detectable]) -> dict[str, Any]:
    def verdict_row(verdict: Verdict) -> dict[str, Any]:
        row = verdict._asdict()
        return {**row.pop("period")._asdict(), **row}

    return {
        "monitor": health.name,
        "state": health.state,
        "headline": health.headline,
        "last_run": health.last_run and health.last_run._asdict(),
        "next_run": health.next_run,
        "newest_window": health.newest_window,
        "newest_mature_window": health.newest_mature_window,
        "waiting_alerts": health.n_waiting_alerts,
        "incidents": [standing.document(health.monitor) for standing in health.incidents],
        "verdicts": [verdict_row(verdict) for verdict in health.verdicts],
        "note": health.note,
        "detectable": [asdict(found) for found in detectable],
    }
