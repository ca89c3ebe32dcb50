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
from fairmon.incidents.wording import class_words
from fairmon.monitor.health import Health, read_health
from fairmon.report.monitor.classes import ReportedClasses
from fairmon.report.monitor.health import health_callouts, health_statements
from fairmon.report.monitor.incidents import ReportedIncidents
from fairmon.report.monitor.inputs import inputs_section
from fairmon.report.monitor.performance_estimates import performance_section
from fairmon.report.monitor.period import ReportedPeriod
from fairmon.report.monitor.provenance import provenance_section
from fairmon.report.monitor.quality import quality_section
from fairmon.report.monitor.results import Results
from fairmon.report.monitor.story import TONES
from fairmon.report.monitor.suite import suite_section
from fairmon.report.monitor.vintages import vintages_section
from fairmon.report.multiclass.pages import ONE_BUDGET
from fairmon.report.multiclass.rules import direction_rules
from fairmon.report.page import Badge, Block, Callout, Items, Page, Section
from fairmon.report.sections.compliance import compliance_section
from fairmon.report.sections.estimated_groups import with_notice
from fairmon.report.sections.findings import FirstScreen, without_findings
from fairmon.report.sections.method import method
from fairmon.store.classes import class_shown
from fairmon.store.published import open_published
from fairmon.store.tables import MonitorTables
from fairmon.text import capitalized, plural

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
                if monitor.is_multiclass:
                    pages[name] = _multiclass_page(ReportedClasses.read(tables, monitor, first, last), health)
                else:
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
    health, faults = _health_in(reported, health), ReportedIncidents(reported)
    view, results = reported.view, Results(reported, health, faults.standings)
    screen, models = results.screen, results.models
    counts = None if view.spec.estimated else SelectionCounts.of(view.spec, view.measured, view.detailed[0])
    first: list[Block] = [
        *health_callouts(health, blinding=True),
        *screen.findings(),
        Items(changes, "What changed") if (changes := models.plain_changes()) else "",
        *screen.open_questions(),
    ]
    sections = [
        Section("", first),
        *results.on_checks(health_callouts(health, blinding=False)),
        inputs_section(reported),
        suite_section(reported),
        vintages_section(reported),
        performance_section(reported),
        *results.on_figures(),
        models.section(),
        *([compliance_section(view, counts)] if counts else []),
        quality_section(reported, results.over_time.volume()),
        Section("Method", [method(view, _POOLING)]),
        provenance_section(reported),
    ]
    badge, lead = _headline(*screen.headline(), faults, health)
    subtitle = f"{reported.span} \N{MIDDLE DOT} {view.scope()}"
    return Page(
        f"Fairness report: {reported.name}",
        with_notice(lead, reported.monitor),
        [s for s in sections if s.blocks],
        subtitle,
        badge,
    )


def _multiclass_page(classes: ReportedClasses, health: Health) -> Page:
    """What is wrong in any class, all classes at a glance, and then a part for each of those of most concern."""
    overall, model = classes.overall, classes.model
    health, faults = _health_in(overall, health), ReportedIncidents(overall)
    detailed = classes.of_most_concern(faults.standings)
    callouts, parts, volume = list[Callout](), list[Section](), list[Block]()
    for reported in detailed:
        with class_shown(reported.tables, reported.monitor):
            results, title = (
                Results(reported, health, faults.standings),
                capitalized(class_words(reported.monitor.class_name)),
            )
            is_overall = reported is overall
            callouts += [c if is_overall else replace(c, title=f"{title}: {c.title}") for c in results.screen.callouts]
            questions = results.screen.open_questions() if reported.monitor.tolerances and not is_overall else []
            own = [Section("Open questions", [b for b in questions if isinstance(b, Callout)]), *results.on_checks([])]
            parts += [replace(each, part=title) for each in (own if is_overall else [*own, *results.on_figures()])]
            volume = results.over_time.volume() if is_overall else volume
    screen = FirstScreen(overall.view, sorted(callouts, key=lambda callout: _gravity(callout.badge)))
    statuses = {s for each in classes.periods for part in each.view.serving for s in each.view.statuses(part)}
    badge, lead = _headline(*(screen.of_callouts() if callouts else without_findings(model, statuses)), faults, health)
    first = [*health_callouts(health, blinding=True), *screen.findings(), *health_callouts(health, blinding=False)]
    if n_left := len(classes.periods) - len(detailed):
        first.append(f"Findings and charts cover the classes of most concern. `fairmon status` has {n_left:,} more.")
    most_checked = max(classes.periods, key=lambda each: len(each.monitor.tolerances)).view
    sections = [
        Section("", [*first, *direction_rules(model)]),
        *classes.sections(),
        inputs_section(overall),
        suite_section(overall),
        quality_section(overall, volume),
        Section("Method", [method(most_checked, f"{ONE_BUDGET} {_POOLING}")]),
        provenance_section(overall),
        *parts,
    ]
    subtitle = f"{overall.span} \N{MIDDLE DOT} {overall.view.scope()} \N{MIDDLE DOT} {len(model.classes)} classes"
    return Page(f"Fairness report: {overall.name}", lead, [s for s in sections if s.blocks], subtitle, badge)


def _health_in(reported: ReportedPeriod, health: Health) -> Health:
    """How the monitor stands now says nothing of a period that is over."""
    return health if reported.is_latest else Health(health.name, health.monitor, health.now)


def _headline(found: Badge, lead: str, incidents: ReportedIncidents, health: Health) -> tuple[Badge, str]:
    """The gravest statement leads, and the others follow it."""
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
        sections.append(Section("Summary", [page.subtitle, *first.blocks], name))
        sections += [replace(each, part=f"{name}: {each.part}" if each.part else name) for each in rest]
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
