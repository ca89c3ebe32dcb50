"""The report of one or more monitors, from the published tables alone."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from os import PathLike

from fairmon.auditing.compliance.counts import SelectionCounts
from fairmon.auditing.verdicts.verdict import FAIL
from fairmon.config import Monitor, Project
from fairmon.config.dates import in_zone
from fairmon.config.python_values import as_names
from fairmon.errors import InputError
from fairmon.monitor.health import Health, read_health
from fairmon.report.monitor.health import health_callouts, health_statements
from fairmon.report.monitor.incidents import ReportedIncidents
from fairmon.report.monitor.latest import LatestVerdicts
from fairmon.report.monitor.models import ReportedModels
from fairmon.report.monitor.over_time import OverTime
from fairmon.report.monitor.period import ReportedPeriod
from fairmon.report.monitor.provenance import provenance_section
from fairmon.report.monitor.quality import quality_section
from fairmon.report.monitor.story import TONES, WHOLE_PERIOD, Story
from fairmon.report.page import Badge, Block, Callout, Items, Page, Section
from fairmon.report.sections.compliance import compliance_section
from fairmon.report.sections.controls import CONTROLS_TITLE, control_blocks
from fairmon.report.sections.estimated_groups import estimated_section, with_notice
from fairmon.report.sections.findings import FirstScreen
from fairmon.report.sections.method import method
from fairmon.report.sections.scores import scores_section
from fairmon.report.sections.verdicts import rates_section, verdicts_section
from fairmon.store.published import open_published
from fairmon.store.tables import MonitorTables
from fairmon.text import plural

_POOLING = (
    "Verdicts pool all the period's windows, for each model version apart. Labels count only from windows in which "
    "they are complete. A single window has its stored, exact figure and verdict. A calibration error over several is "
    "taken at the edges of score bins, so it can be a little under the exact one. Among many single steps a few "
    "verdicts can be wrong: only incidents alert."
)
_HAS_MISTAKE = "Its configuration has a mistake, so it is not being watched. `fairmon check` names it."
_NO_DATA = Badge("inconclusive", "No data")
# The incidents' states, and the words for one of them and for several.
_INCIDENT_COUNTS = [
    (("open", "acknowledged", "awaiting evidence", "muted"), "incident", "is open", "are open"),
    (("accepted",), "known gap", "is accepted", "are accepted"),
    (("ended",), "incident", "ended with no all-clear", "ended with no all-clear"),
    (("resolved",), "incident", "is now resolved", "are now resolved"),
]
_OVERVIEW = {"fail": "Fail", "inconclusive": "Uncertain", "neutral": "Resolved", "pass": "Pass"}


def write_monitor_report(
    project: Project,
    names: Sequence[str] | None,
    path: str | PathLike[str],
    start: datetime | None = None,
    end: datetime | None = None,
) -> None:
    """For the monitors in `names`, or all: the windows that start from `start` and before `end`.

    Times without a zone are on each monitor's own clock. Only the published tables are read.
    """
    monitors_page(project, names, start, end).write(path)


def monitors_page(project: Project, names: Sequence[str] | None, start: datetime | None, end: datetime | None) -> Page:
    """A monitor that cannot be shown is named with the cause, so that it costs the others nothing."""
    chosen = as_names(names or project.names)
    monitors = {name: project.monitor(name) for name in chosen if name not in project.mistakes}
    causes = {name: project.mistakes[name] for name in chosen if name not in monitors}
    # A mistake's message can quote the configuration, which a report's reader may not see.
    missing = [Callout(_NO_DATA, name, [_HAS_MISTAKE]) for name in causes]
    pages = {}
    with open_published(project.store) as published:
        for name, monitor in monitors.items():
            first, last = _on_clock(start, monitor), _on_clock(end, monitor)
            if first and last and first >= last:
                raise InputError("The period must start before it ends.")
            tables = MonitorTables.published(published, name)
            health = read_health(tables, project)
            try:
                pages[name] = _monitor_page(ReportedPeriod.read(tables, monitor, first, last), health)
            except InputError as cause:
                causes[name] = cause
                missing.append(Callout(_NO_DATA, name, [str(cause), *_open_incidents(health)]))
    if not pages:
        raise InputError(" ".join(map(str, causes.values())))
    return pages[chosen[0]] if len(chosen) == 1 else _combined(pages, missing)


def _open_incidents(health: Health) -> list[str]:
    return [f"It has {health.problems['incident']}."] if "incident" in health.problems else []


def _on_clock(moment: datetime | None, monitor: Monitor) -> datetime | None:
    if isinstance(moment, datetime):
        return in_zone(moment, monitor.timezone)
    return moment and datetime.combine(moment, datetime.min.time())


def _monitor_page(reported: ReportedPeriod, health: Health) -> Page:
    if not reported.is_latest:
        # How the monitor stands now says nothing of a period that is over.
        health = Health(health.name, health.monitor, health.now)
    view, incidents, models = reported.view, ReportedIncidents(reported), ReportedModels(reported)
    over_time = OverTime(reported, incidents.all, models.changes())
    leading = [reported.find(i.group, i.model_version) for i in incidents.all if i.kind == "scores"]
    latest = LatestVerdicts(reported, health.assessment.verdicts)
    story = Story(reported, incidents, over_time, latest)
    told = [incident.group for incident in incidents.all if not incident.resolved_window]
    screen = FirstScreen(view, story.callouts(), WHOLE_PERIOD, told)
    first: list[Block] = [
        *health_callouts(health, blinding=True),
        *screen.findings(),
        Items(changes, "What changed") if (changes := models.plain_changes()) else "",
        *screen.open_questions(),
    ]
    blind_spots = health_callouts(health, blinding=False)
    sections = [
        Section("", first),
        latest.section(blind_spots),
        *over_time.sections(),
        incidents.section(),
        Section(CONTROLS_TITLE, control_blocks(view.judgement, view.listed(view.detailed[0])[0])),
        estimated_section(view.judgement, view.shown, view.detailed[0], view.under_model(view.detailed[0])),
        verdicts_section(view),
        rates_section(view),
        scores_section(view, [group for group in leading if group is not None]),
        models.section(),
        *(
            []
            if reported.monitor.estimated
            else [compliance_section(view, SelectionCounts.of(reported.monitor, view.measured, view.detailed[0]))]
        ),
        quality_section(reported, over_time.volume()),
        Section("Method", [method(view, _POOLING)]),
        provenance_section(reported),
    ]
    badge, lead = _headline(screen, incidents, health)
    subtitle = f"{reported.span} \N{MIDDLE DOT} {view.scope()}"
    return Page(
        f"Fairness report: {reported.name}",
        with_notice(lead, reported.monitor),
        [s for s in sections if s.blocks],
        subtitle,
        badge,
    )


def _headline(screen: FirstScreen, incidents: ReportedIncidents, health: Health) -> tuple[Badge, str]:
    """The gravest statement leads, and the others follow it."""
    found, lead = screen.headline()
    counts = [
        f"{plural(n, noun)} {one if n == 1 else several}."
        for states, noun, one, several in _INCIDENT_COUNTS
        if (n := incidents.count(*states))
    ]
    gravest, *rest = sorted([found, *health_statements(health)], key=_gravity)
    return gravest, " ".join(filter(None, [*(badge.text for badge in rest), lead, *counts]))


def _gravity(badge: Badge) -> int:
    return TONES.index(badge.tone)


def _combined(pages: dict[str, Page], missing: Sequence[Callout]) -> Page:
    overview, sections = [], []
    for name, page in sorted(
        pages.items(), key=lambda item: TONES.index(item[1].badge.tone if item[1].badge else "pass")
    ):
        assert page.badge
        first, *rest = page.sections
        titles = [f"{b.title}." for b in first.blocks if isinstance(b, Callout) and b.badge.tone == FAIL]
        badge = Badge(page.badge.tone, _OVERVIEW[page.badge.tone])
        overview.append(Callout(badge, f"{name}: {page.badge.text}", [page.lead, *titles[1:3]]))
        sections += [Section("Summary", [page.subtitle, *first.blocks], name), *(replace(s, part=name) for s in rest)]
    overview += missing
    tones = [callout.badge.tone for callout in overview]
    if n_failing := tones.count("fail"):
        text = f"{n_failing} of {plural(len(tones), 'monitor')} {'has' if n_failing == 1 else 'have'} a failure."
    elif missing:
        text = f"{len(missing)} of {plural(len(tones), 'monitor')} cannot be shown. No other has a failure."
    else:
        text = f"None of {plural(len(tones), 'monitor')} has a failure."
    badge = Badge(min(tones, key=TONES.index), text)
    return Page("Fairness report", "Each has its own part below.", [Section("", overview), *sections], badge=badge)
