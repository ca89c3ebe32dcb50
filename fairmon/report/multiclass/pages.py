"""The terminal summary and the pages of a multiclass audit."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from fairmon.auditing.verdicts.verdict import FAIL
from fairmon.report.audit import TITLE
from fairmon.report.audit_summary import MARKS, failed_checks, headline, numbered_findings, titled
from fairmon.report.findings.unchecked import left_out
from fairmon.report.multiclass.confusion import MOST_COLUMNS, confusion_table
from fairmon.report.multiclass.findings import doubts_in_classes, model_findings, shortened, unchecked_in_classes
from fairmon.report.multiclass.rules import direction_rules, settings
from fairmon.report.multiclass.tables import class_table, group_table
from fairmon.report.multiclass.view import ClassView, ModelView
from fairmon.report.page import Badge, Block, Callout, Choice, Details, Facts, Items, Page, Section, Table
from fairmon.report.sections import quality, words
from fairmon.report.sections.controls import CONTROLS_TITLE, control_blocks
from fairmon.report.sections.findings import FirstScreen, callout, without_findings
from fairmon.report.sections.method import made_by, method, utc_now
from fairmon.report.sections.scores import scores_section
from fairmon.report.sections.verdicts import rates_table, verdict_table
from fairmon.report.sections.view import MOST_CHARTED
from fairmon.text import plural

_WHAT_TO_GIVE = "a label, or a direction for some class."
# Lines of the confusion table in a terminal or a comment, and the classes that get tables and charts of their own.
_MOST_LINES, _MOST_DETAILED = 30, 12
ONE_BUDGET = (
    "Each class is audited against the rest, and each group's accuracy over all classes is compared too. They all "
    "share the one chance of a false failure."
)

Options = list[tuple[str, Sequence[Block]]]


def summary_page(model: ModelView, footnotes: Sequence[str]) -> Page:
    """For a terminal."""
    spec, unchecked = model.audit.spec, unchecked_in_classes(model)
    findings = [
        (
            each.title,
            [*each.lines, f"{each.lead.view.title}: {failed_checks(each.lead.finding)}", each.lead.finding.advice],
        )
        for each in model_findings(model)
    ]
    lead = headline(spec, model.audit.judgements, _WHAT_TO_GIVE)
    compared = next((view for view in model.worst_first if view.spec.favorable is not None), None)
    return Page.of(
        f"{lead} {left_out(len(unchecked))}".strip(),
        *numbered_findings(findings),
        titled("Large gaps that no chosen check covers:", shortened(unchecked)),
        titled("Inconclusive:", doubts_in_classes(model)),
        class_table(model, MARKS),
        group_table(model, MARKS),
        _brief_confusion(model),
        *([f"{compared.title}:", *control_blocks(compared.judgement)] if compared and spec.controls else []),
        Items(footnotes),
    )


def audit_page(model: ModelView) -> Page:
    spec, detailed = model.audit.spec, model.worst_first[:_MOST_DETAILED]
    classes = [view for view in detailed if view is not model.overall]
    controls: Options = [
        (view.title, control_blocks(view.judgement, view.listed(0)[0]))
        for view in classes
        if spec.controls and view.spec.favorable is not None
    ]
    verdicts = _verdict_tables(detailed)
    n_failing = sum(bool(view.count(FAIL)) for view in detailed)
    limited = (
        [f"Tables and charts cover the {len(classes)} classes of most concern."]
        if model.by_class[len(classes) :]
        else []
    )
    most_checked = max(model.by_class, key=lambda view: len(view.judgement.checks))
    sections = [
        Section("Classes", [class_table(model, words.BADGES)]),
        Section("Groups", [group_table(model, words.BADGES)]),
        confusion_section(model),
        Section(CONTROLS_TITLE, _menu("Class", controls)),
        Section("Verdicts", [*limited, Choice("Check", verdicts, min(max(n_failing, 1), 3))] if verdicts else []),
        Section("Rates", _menu("Class", [(view.title, [rates_table(view, 0)]) for view in classes])),
        Section("Scores", _menu("Class and group", _score_charts(classes))),
        Section(
            "Data quality",
            [
                Facts(quality.completeness(replace(model.overall, spec=spec))),  # type: ignore[arg-type]
                Items([*quality.left_out(model.overall), *model.audit.notes]),
            ],
        ),
        Section("Method", [method(most_checked, ONE_BUDGET)]),
        Section("Provenance", [Facts(settings(spec) | made_by(utc_now()))]),
    ]
    return _with_first_screen(model, sections)


def confusion_section(model: ModelView) -> Section:
    listed = [group for group in model.by_concern if model.shown_lines[group].any()][:MOST_CHARTED]
    confusion: Options = [(model.groups.names[g], [confusion_table(model, _beside_whole(model, g))]) for g in listed]
    if not model.audit.spec.label:
        return Section(_confusion_title(model), [confusion_table(model, sorted(listed))])
    return Section(_confusion_title(model), _menu("Group", confusion))


def brief_page(model: ModelView, *, every_verdict: bool) -> Page:
    """For a notebook or a comment: the first screen, with tables folded below it."""
    spec = model.audit.spec
    folded: Options = [
        ("Groups", [group_table(model, words.BADGES)]),
        (_confusion_title(model), [replace(_brief_confusion(model), title="")]),
    ]
    folded += _verdict_tables(model.worst_first[:_MOST_DETAILED]) if every_verdict else []
    privacy = f"No figure that could reveal fewer than {spec.min_cell} people is shown."
    blocks: list[Block] = [
        class_table(model, words.BADGES),
        *(Details(summary, its_blocks) for summary, its_blocks in folded),
        Items(quality.left_out(model.overall)),
        " ".join([*(f"{name}: {value}." for name, value in settings(spec).items()), privacy]),
    ]
    return _with_first_screen(model, [Section("", blocks)])


def _with_first_screen(model: ModelView, sections: Sequence[Section]) -> Page:
    spec, unchecked = model.audit.spec, unchecked_in_classes(model)
    callouts = [
        replace(
            callout(each.lead.view, each.lead.finding), title=each.title, lines=[*each.lines, each.lead.finding.advice]
        )
        for each in model_findings(model)
    ]
    screen = FirstScreen(model.overall, callouts)
    badge, lead = screen.of_callouts() if callouts else without_findings(spec, set(model.statuses))
    lead = lead if model.statuses else f"Give {_WHAT_TO_GIVE}"
    blocks = screen.findings()
    if unchecked:
        lines = [*shortened(unchecked), "There may be a good reason. To get a verdict, add a direction or a check."]
        blocks.append(Callout(Badge("inconclusive", "No check"), "Large gaps that no chosen check covers", lines))
    if doubts := doubts_in_classes(model):
        blocks.append(Callout(Badge("inconclusive", "Uncertain"), "What is not known yet", doubts))
    everything = [Section("", [*blocks, *direction_rules(spec)]), *(each for each in sections if each.blocks)]
    scope = f"{model.overall.scope()} \N{MIDDLE DOT} {len(spec.classes)} classes"
    return Page(TITLE, f"{lead} {left_out(len(unchecked))}".strip(), everything, scope, badge)


def _confusion_title(model: ModelView) -> str:
    return "Where errors go" if model.audit.spec.label else "Predicted classes"


def _brief_confusion(model: ModelView) -> Table:
    """Everyone, the groups that have a finding, and then the largest of each attribute."""
    spec, groups = model.audit.spec, model.groups
    most = min(len(spec.classes), MOST_COLUMNS) + 1
    single = np.flatnonzero(groups.depth == 1)
    single = single[np.lexsort((-model.overall.judgement.metrics["selection_rate"].n[single], groups.family[single]))]
    wanted = dict.fromkeys([0, *(each.lead.group for each in model_findings(model)), *single.tolist()])
    listed = [group for group in wanted if model.shown_lines[group].any()]
    listed = listed[: max(_MOST_LINES // most, 2) if spec.label else _MOST_LINES]
    table = confusion_table(model, listed, most)
    n_left = len(groups) - len(listed)
    more = f" Not shown: {plural(n_left, 'group')}. --format json has them all." if n_left else ""
    return replace(table, title=_confusion_title(model), note=table.note + more)


def _beside_whole(model: ModelView, group: int) -> list[int]:
    return list(dict.fromkeys([group, int(model.groups.whole[group])]))


def _verdict_tables(views: Sequence[ClassView]) -> Options:
    """Those with a failure come first."""
    pairs = sorted(
        ((v, check) for v in views for check in v.judgement.checks), key=lambda p: not p[0].count(FAIL, p[1])
    )
    return [(f"{view.title}: {words.title(check)}", [verdict_table(view, check, 0)]) for view, check in pairs]


def _score_charts(views: Sequence[ClassView]) -> Options:
    """As many in all as one binary model gets."""
    return [
        (f"{view.title}: {name}", charts)
        for view in views
        for menu in scores_section(view).blocks
        if isinstance(menu, Choice)
        for name, charts in islice(menu.options, MOST_CHARTED // len(views))
    ]


def _menu(label: str, options: Options) -> list[Block]:
    return [Choice(label, options)] if options else []
