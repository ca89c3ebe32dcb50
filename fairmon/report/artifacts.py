"""Health and verdicts as pages that may travel. They hold verdicts, and no figure that was measured on people."""

from collections.abc import Iterable

from fairmon.auditing.verdicts.verdict import FAIL, INCONCLUSIVE, PASS
from fairmon.config.clock import show_window
from fairmon.incidents.wording import describe, next_step
from fairmon.monitor.health import Health
from fairmon.report.page import Items, Page, Section, Table
from fairmon.text import listing

_MOST_NAMED = 10


def health_page(health: Health) -> Page:
    monitor, sections = health.monitor, []
    if health.blind_spots:
        sections.append(Section("Blind spots", [Items([spot.text for spot in health.blind_spots])]))
    if health.incidents:
        rows = [
            (
                s.incident.incident_id,
                s.state,
                describe(s.incident, monitor, figures=False),
                next_step(s.incident, monitor),
            )
            for s in health.incidents
        ]
        sections.append(Section("Incidents", [Table(("Incident", "State", "What", "Next"), rows)]))
    if verdicts := [
        (f"{v.check_name} (model {v.model_version})" if v.model_version else v.check_name, v.group, v.status)
        for v in health.assessment.verdicts
    ]:
        sections.append(Section("Verdicts, pooled over recent windows", [verdict_counts(verdicts)]))
    newest = f"Newest {monitor.window}: {show_window(health.newest_window, monitor)}. " if health.newest_window else ""
    return Page(f"{health.name}: {health.headline}", f"{newest}`fairmon status` has the figures.", sections)


def verdict_counts(verdicts: Iterable[tuple[str, str, str]]) -> Table:
    """From each verdict's check, group and status."""
    groups: dict[str, dict[str, list[str]]] = {}
    for check, group, status in verdicts:
        groups.setdefault(check, {FAIL: [], INCONCLUSIVE: [], PASS: []})[status].append(group)
    rows: list[list[str | int]] = [
        [check, *map(len, found.values()), listing(found[FAIL], _MOST_NAMED, str, "; ")]
        for check, found in groups.items()
    ]
    return Table(("Check", "Fail", "Inconclusive", "Pass", "Groups that fail"), rows)
