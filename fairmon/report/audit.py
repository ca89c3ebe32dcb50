"""The report of one audit."""

from collections.abc import Sequence
from dataclasses import replace

from fairmon.auditing.compliance.counts import SelectionCounts
from fairmon.report.page import Block, Details, Facts, Items, Page, Section
from fairmon.report.programme import programme_notes
from fairmon.report.sections.charts import chart_sections
from fairmon.report.sections.compliance import compliance_section
from fairmon.report.sections.controls import CONTROLS_TITLE, control_blocks
from fairmon.report.sections.estimated_groups import estimated_section, with_notice
from fairmon.report.sections.findings import FirstScreen
from fairmon.report.sections.method import made_by, method, settings, utc_now
from fairmon.report.sections.quality import completeness, left_out
from fairmon.report.sections.verdicts import rates_section, rates_table, scoreboard, verdict_table, verdicts_section
from fairmon.report.sections.view import View
from fairmon.report.sections.words import figures_name, title

TITLE = "Fairness audit"
# A comment on GitHub holds 65,536 characters.
_MOST_IN_BRIEF = 100


def audit_page(view: View, counts: SelectionCounts | None, notes: Sequence[str]) -> Page:
    screen = FirstScreen.of_audit(view)
    badge, lead = screen.headline()
    quality: list[Block] = [Facts(completeness(view)), Items([*left_out(view), *notes])]
    sections = [
        Section("", [*screen.findings(), *screen.open_questions()]),
        Section(CONTROLS_TITLE, control_blocks(view.judgement, view.listed(0)[0])),
        estimated_section(view.judgement, view.shown),
        verdicts_section(view),
        rates_section(view),
        *chart_sections(view),
        *([compliance_section(view, counts)] if counts else []),
        Section("Data quality", quality),
        Section("Method", [method(view)]),
        Section("Provenance", [Facts(settings(view.spec) | made_by(utc_now()))]),
    ]
    return Page(
        TITLE, with_notice(lead, view.spec), [section for section in sections if section.blocks], view.scope(), badge
    )


def brief_page(view: View, *, every_verdict: bool) -> Page:
    """For a notebook or a comment: the first screen, with tables folded below it."""
    view = replace(view, most_listed=_MOST_IN_BRIEF)
    screen = FirstScreen.of_audit(view)
    badge, lead = screen.headline()
    checks = view.judgement.checks if every_verdict else ()
    folded = [Details(f"{title(check)}, by group", [verdict_table(view, check, 0)]) for check in checks]
    blocks = [*screen.findings(), *screen.open_questions(), *control_blocks(view.judgement, view.listed(0)[0])]
    blocks += [*scoreboard(view), *folded]
    notes = [*programme_notes(view.spec, view.judgement), *left_out(view)]
    blocks += [Details(f"{figures_name(view.spec)}, by group", [rates_table(view, 0)]), Items(notes), _rules(view)]
    sections = [Section("", blocks), estimated_section(view.judgement, view.shown)]
    return Page(
        TITLE, with_notice(lead, view.spec), [section for section in sections if section.blocks], view.scope(), badge
    )


def _rules(view: View) -> str:
    privacy = f"No figure that could reveal fewer than {view.spec.min_cell} people is shown."
    return " ".join([*(f"{name}: {value}." for name, value in settings(view.spec).items()), privacy])
