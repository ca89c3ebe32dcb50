"""Health and verdicts as Markdown that may travel. It holds verdicts, and no figure that was measured on people."""

from collections.abc import Iterable, Sequence

from fairmon.auditing.verdicts.verdict import FAIL, INCONCLUSIVE, PASS
from fairmon.config.clock import show_window
from fairmon.incidents.alerts.text import markdown_text, some
from fairmon.monitor.health import Health

_MOST_NAMED = 10


def health_markdown(health: Health) -> str:
    monitor = health.monitor
    parts = [f"# {markdown_text(f'{health.name}: {health.headline}')}"]
    if health.newest_window:
        parts.append(f"Newest {monitor.window}: {show_window(health.newest_window, monitor)}.")
    if health.incidents:
        rows = [
            (
                s.incident.incident_id,
                s.state,
                s.incident.describe(monitor, figures=False),
                s.incident.next_step(monitor),
            )
            for s in health.incidents
        ]
        parts += ["## Incidents", _table(("Incident", "State", "What", "Next"), rows)]
    if health.verdicts:
        found = [
            (v.check_name + (f" (model {v.period.model_version})" if v.period.model_version else ""), v.group, v.status)
            for v in health.verdicts
        ]
        parts += ["## Verdicts, pooled over recent windows", verdicts_markdown(found)]
    return "\n\n".join([*parts, "`fairmon status` has the figures."])


def verdicts_markdown(verdicts: Iterable[tuple[str, str, str]]) -> str:
    """From each verdict's check, group and status."""
    groups: dict[str, dict[str, list[str]]] = {}
    for check, group, status in verdicts:
        groups.setdefault(check, {FAIL: [], INCONCLUSIVE: [], PASS: []})[status].append(group)
    rows = [
        (check, *(str(len(names)) for names in found.values()), some(found[FAIL], _MOST_NAMED))
        for check, found in groups.items()
    ]
    return _table(("Check", "Fail", "Inconclusive", "Pass", "Groups that fail"), rows)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *([markdown_text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
