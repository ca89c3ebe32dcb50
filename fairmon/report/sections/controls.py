"""Each group's raw gap, the part of it that goes with each control, and the gap that is left."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import floor, log10

import numpy as np

from fairmon.auditing.amount_words import subject
from fairmon.auditing.verdicts.judgement import ControlFigures, Judgement
from fairmon.auditing.verdicts.ranking import groups_by_concern
from fairmon.auditing.verdicts.reasons import show_ratio
from fairmon.config.checks import DEFAULT_RATIO
from fairmon.config.terms import amount
from fairmon.metrics.arrays import Bools
from fairmon.metrics.estimates import Estimate
from fairmon.report.findings.controls import control_warnings
from fairmon.report.page import Block, Cell, Figure, Items, Table
from fairmon.report.page.blocks import span
from fairmon.report.sections import words
from fairmon.text import plural

CONTROLS_TITLE = "Like with like"
_MOST_ROWS, _MOST_COLUMNS = 40, 4


@dataclass(frozen=True)
class _Gaps:
    """Of decisions or of amounts, with how to write one of a group's."""

    figures: ControlFigures
    left: Estimate
    ratio: Estimate | None
    show: Callable[[int, float], str]
    title: str
    meaning: str


def control_blocks(judgement: Judgement, listed: Sequence[int] | None = None) -> list[Block]:
    """For the `listed` groups of a page, with warnings. A terminal lists none, and has those among its footnotes."""
    tables = [_table(judgement, gaps, listed) for gaps in (_of_amounts(judgement), _of_decisions(judgement)) if gaps]
    if listed is None or not tables:
        return [table for table, _ in tables]
    warnings = control_warnings(judgement, tables[0][1])
    return [*([Items(warnings)] if warnings else []), *(table for table, _ in tables)]


def _of_decisions(judgement: Judgement) -> _Gaps | None:
    if (figures := judgement.controls) is None:
        return None
    return _Gaps(
        figures,
        judgement.metrics["adjusted_gap"],
        judgement.metrics["adjusted_ratio"],
        lambda _, gap: words.figure("conditional_independence", gap, 0, unit=False),
        "Decisions among comparable people" if judgement.spec.is_regression else "Among comparable people",
        "Gaps are the reference's favourable rate less the group's, in points.",
    )


def _of_amounts(judgement: Judgement) -> _Gaps | None:
    figures, deviation, spec = judgement.amount_controls, judgement.score_deviation, judgement.spec
    if figures is None or deviation is None:
        return None

    def show(group: int, gap: float) -> str:
        # To a thousandth of a standard deviation, so that rounding error does not show as a part of the gap.
        size = round(gap * deviation[group], 3 - floor(log10(deviation[group] or 1))) + 0.0
        return words.DASH if np.isnan(size) else amount(size)

    side = "lower" if spec.favorable_decision else "higher"
    meaning = f"Gaps are how much {side} the group's average predicted {subject(spec)} is than the reference's."
    return _Gaps(figures, judgement.metrics["adjusted_smd"], None, show, "Amounts among comparable people", meaning)


def _table(judgement: Judgement, gaps: _Gaps, listed: Sequence[int] | None) -> tuple[Table, Bools]:
    """With the groups that it compares."""
    groups, metrics, controls = judgement.groups, judgement.metrics, judgement.spec.controls
    figures, gap, ratio, unmatched = gaps.figures, gaps.left, gaps.ratio, gaps.figures.unmatched_share
    has_row = ~np.isnan(figures.raw_gap) & (figures.reference != np.arange(len(groups)))
    if listed is not None:
        has_row &= np.isin(range(len(groups)), listed)
    compared = [group for group in groups_by_concern(judgement) if has_row[group]]
    place = words.table_order(groups)
    shown = sorted(compared[:_MOST_ROWS], key=lambda g: (place[g], -metrics["selection_rate"].n[g], g))
    named = sorted(np.argsort(-np.nansum(np.abs(figures.accounted[shown]), axis=0), kind="stable")[:_MOST_COLUMNS])
    explained = figures.raw_gap - gap.value
    parts = np.column_stack([figures.accounted[:, named], explained - figures.accounted[:, named].sum(axis=1)])
    headings = [*(f"From {controls[k]}" for k in named), "Other"]
    if len(controls) == 1 and not (unmatched[shown] > 0.005).any():
        parts, headings = explained[:, None], headings[:1]
    ratio_limit = judgement.spec.tolerances.get("conditional_four_fifths") or DEFAULT_RATIO

    def row(group: int) -> list[Cell]:
        show, has_detail = partial(gaps.show, group), listed is not None and not np.isnan(gap.value[group])
        cells: list[Cell] = [
            words.row_name(groups, group),
            words.row_name(groups, figures.reference[group]),
            *(Figure(show(value)) for value in (figures.raw_gap[group], *parts[group])),
            Figure(show(gap.value[group]), span(show(gap.low[group]), show(gap.high[group])) if has_detail else ""),
        ]
        if ratio and np.isnan(ratio.value[group]):
            cells.append(Figure(words.DASH))
        elif ratio:
            detail = f"{ratio.low[group]:.3f} to {ratio.high[group]:.3f}" if has_detail else ""
            cells.append(Figure(show_ratio(ratio.value[group], ratio_limit), detail))
        return [*cells, Figure(words.percent(unmatched[group]))]

    note = (
        f"{gaps.meaning} The raw gap is the parts from the controls plus the gap that is left among comparable "
        "people. No peer: the share of the group with nobody comparable in the reference."
    )
    if "Other" in headings:
        note += " Other: the controls together, any that have no column, and the people with no peer."
    if listed is not None:
        note += f" Below a figure is its 95% interval. {words.DASH} is undefined, or withheld for privacy."
    if len(compared) > len(shown):
        note += f" Not listed: {plural(len(compared) - len(shown), 'more group')}."
    header = ["Group", "Reference", "Raw gap", *headings, "Gap left", *(["Adjusted ratio"] if ratio else []), "No peer"]
    rows = words.under_headings(groups, shown, row)
    empty = "No group can be compared." if listed is None else "No group has a comparison that may be shown."
    return Table(header, rows, gaps.title, note, empty=empty), has_row
