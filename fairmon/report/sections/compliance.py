"""Compliance tables as blocks of a page, whole or under the disclosure policy."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from fairmon.auditing.compliance.categories import sex_and_race
from fairmon.auditing.compliance.counts import SelectionCounts
from fairmon.auditing.compliance.rules import (
    ADVERSE_IMPACT,
    LOCAL_LAW_144,
    NO_INFERRED_GROUPS,
    ComplianceTable,
    Note,
    adverse_impact,
    local_law_144,
)
from fairmon.auditing.verdicts.reasons import show_ratio
from fairmon.config.monitor import Monitor
from fairmon.config.options import AuditSpec
from fairmon.config.programme import describe_selection, describe_unsplit, top_share
from fairmon.report.page import Block, Cell, Details, Download, Figure, Items, Section, Table
from fairmon.report.sections import words
from fairmon.report.sections.estimated_groups import estimation_notes
from fairmon.report.sections.view import MOST_LISTED, View
from fairmon.text import joined

CategoryRow = dict[str, Any]
TITLES = {LOCAL_LAW_144: "New York City Local Law 144", ADVERSE_IMPACT: "Adverse impact"}
NOT_ADVICE = "These tables are evidence, not legal advice."
_KEPT_WHEN_WITHHELD = ("rule", "measure", "attributes", "group_values", "unknown", "segment")
_MOST_NAMED = 12
_OWN_FIGURES = ("n", "n_selected", "rate", "under_2_percent")
_ON_TESTS = (
    "The z-test pools the two rates. Both tests are two-sided, and "
    "neither allows for the number of comparisons. They ask if the rates differ at all. An audit's verdict asks if the "
    "ratio is clearly under the tolerance, over all groups at once, so it can be inconclusive beside a small p.",
    "Flip-flop: selecting one different person would put the category ahead of the reference. Shortfall: the "
    "selections that would have to move from the reference to the category for equal rates. To reach 4/5: those that "
    "it needs if the reference keeps its own.",
)
_ON_ESTIMATES = (
    "Estimated figures have their 95% intervals. Where a ratio's interval holds 0.8, the rows cannot tell if it is "
    "under four-fifths. The z-test, Fisher's test, the flip-flop rule and the shortfall need real counts, so estimated "
    "groups have none. Their reference is the audit's: the named one, or the highest rate among those that can be "
    "estimated well enough.",
    "Weighted: each row is shared out by its probabilities, as examiners often do. That hides part of any gap.",
    "Estimates do not replace the records of each applicant's group that the Uniform Guidelines ask employers to keep.",
)
_METHODS_BESIDE = ("weighted", "uncorrected")


def compliance_section(view: View, counts: SelectionCounts) -> Section:
    """For the latest model version."""
    if len(counts.cells) > MOST_LISTED or counts.n.sum() < view.spec.min_cell:
        return Section("Compliance", [])
    part, tables = view.detailed[0], [] if counts.selected is None else [adverse_impact(counts)]
    if all(sex_and_race(view.spec.groups)) and (tables or counts.scoring):
        table = local_law_144(counts)
        tables.append(local_law_144(counts, exclude_small=True) if _has_small_reference(table) else table)
    blocks = [Details(TITLES[t.rule] + view.under_model(part), blocks_of(_redacted(t, view, part))) for t in tables]
    lead = (
        f"{NOT_ADVICE} Here they follow this report's privacy rule. The rules themselves demand every category, "
        "however small, and `fairmon compliance` writes them so."
    )
    return Section("Compliance", [lead, *blocks] if blocks else [])


def _has_small_reference(table: ComplianceTable) -> bool:
    return any(row["under_2_percent"] and row["group_values"] == row["reference"] for row in table.rows)


def _redacted(table: ComplianceTable, view: View, part: int) -> ComplianceTable:
    shown = [_follows_from_shown_groups(view, part, table.counts, cells) for cells in table.members]
    shown_categories = [_category(row, row["group_values"]) for row, may in zip(table.rows, shown, strict=True) if may]
    rows = []
    for row, is_shown in zip(table.rows, shown, strict=True):
        kept: tuple[str, ...] = tuple(row)
        if not is_shown:
            kept = _KEPT_WHEN_WITHHELD
        elif row["reference"] and _category(row, row["reference"]) not in shown_categories:
            kept = (*_KEPT_WHEN_WITHHELD, *_OWN_FIGURES)
        rows.append({column: value if column in kept else None for column, value in row.items()})
    # Even its place in an order by size would bound a withheld count.
    ordered = (sorted(some, key=_place) for _, some in groupby(rows, _table_of))
    return replace(table, rows=[row for some in ordered for row in some], members=())


def _follows_from_shown_groups(view: View, part: int, counts: SelectionCounts, cells: Sequence[int]) -> bool:
    """Whether these cells add up to whole groups whose figures the report shows anyway."""
    groups, may = view.groups, view.shown.metric("selection_rate")
    outside = counts.n > 0
    outside[list(cells)] = False
    for group_of in groups.of_cell[:, groups.part[groups.cells] == part]:
        touched = group_of[list(cells)]
        if may[touched].all() and not np.isin(group_of[outside], touched).any():
            return True
    return False


def _category(row: CategoryRow, values: list[str | None] | None) -> tuple[Any, ...]:
    return *_table_of(row), values


def _table_of(row: CategoryRow) -> tuple[str, list[str], str | None]:
    return row["measure"], row["attributes"], row["segment"]


def _place(row: CategoryRow) -> tuple[bool, int, str]:
    return row["unknown"], -(row["n"] or 0), words.values_name(row["group_values"] or [])


def blocks_of(table: ComplianceTable) -> list[Block]:
    tables: Sequence[Block] = tables_of(table) or ["No category can be shown here, for privacy."]
    return [*tables, Items(list(map(str, notes_on(table)))), download_of(table)]


def download_of(table: ComplianceTable) -> Download:
    return Download("Download as CSV", f"{table.rule}.csv", table.to_csv())


def tables_of(table: ComplianceTable) -> list[Table]:
    found = []
    for (measure, attributes, segment), some in groupby(table.rows, _table_of):
        rows = list(some)
        name = measure.replace("_", " ").capitalize()
        chosen = "Selected" if measure == "selection_rate" else f"{_side(table).capitalize()} median"
        header = ["Category", "Count", chosen, name, "Impact ratio"]
        if table.rule == ADVERSE_IMPACT:
            header += ["z", "z-test p", "Fisher p", "Flip-flop", "Shortfall", "To reach 4/5"]
        reference = next((row["reference"] for row in rows if row["reference"]), None)
        against = f", against {words.values_name(reference)}" if reference else ""
        title = f"{name} by {joined(attributes)}{f' in {segment}' if segment else ''}{against}"
        if rows[0].get("estimated"):
            found.append(_estimated_table(rows, f"Estimated {title[0].lower()}{title[1:]}"))
            continue
        shown = [_cells(row)[: len(header)] for row in rows if row["n"] is not None]
        hidden = [_name(row) for row in rows if row["n"] is None]
        note = f"Not shown, for privacy: {joined(hidden, most=_MOST_NAMED)}." if hidden else ""
        if any(row["n"] for row in rows) or not hidden:
            found.append(Table(header, shown, title, note))
    return found


def _estimated_table(rows: Sequence[CategoryRow], title: str) -> Table:
    methods = [method for method in _METHODS_BESIDE if any(row[f"{method}_rate"] is not None for row in rows)]
    header = ["Category", "Expected rows"]
    header += [f"{method.capitalize()} {of}" for method in ("estimated", *methods) for of in ("rate", "ratio")]

    def cells(row: CategoryRow) -> list[Cell]:
        rate = replace(_figure(row, "rate", words.percent), detail=_interval(row, "rate", words.percent))
        ratio = replace(_marked_ratio(row), detail=_interval(row, "impact_ratio", _ratio))
        found: list[Cell] = [_marked_name(row), row["n"], rate, ratio]
        for method in methods:
            found += [_figure(row, f"{method}_rate", words.percent), _figure(row, f"{method}_impact_ratio", _ratio)]
        return found

    is_any_indistinct = any(row["rate"] is None and not row["unknown"] for row in rows)
    note = "A category with no estimated rate is one that the probabilities cannot tell from the others."
    return Table(header, list(map(cells, rows)), title, note if is_any_indistinct else "")


def _interval(row: CategoryRow, column: str, show: Callable[[float], str]) -> str:
    low, high = row[f"{column}_low"], row[f"{column}_high"]
    return "" if low is None or high is None or low == high else f"{show(low)} to {show(high)}"


def _name(row: CategoryRow) -> str:
    return "Unknown category" if row["unknown"] else words.values_name(row["group_values"])


def _marked_name(row: CategoryRow) -> str:
    return _name(row) + (" *" if row["under_2_percent"] else "")


def _figure(row: CategoryRow, column: str, show: Callable[[Any], str]) -> Figure:
    return Figure(words.DASH if row.get(column) is None else show(row[column]))


def _ratio(ratio: float) -> str:
    return show_ratio(ratio, 0.8)


def _marked_ratio(row: CategoryRow) -> Figure:
    ratio = _figure(row, "impact_ratio", _ratio)
    return Figure(f"{words.LOW} {ratio.text}", tone="fail") if row.get("under_four_fifths") else ratio


def _cells(row: CategoryRow) -> list[Cell]:
    figure = partial(_figure, row)
    return [
        _marked_name(row),
        row["n"],
        row["n_selected"],
        figure("rate", words.percent),
        _marked_ratio(row),
        figure("z", "{:z.2f}".format),
        *(figure(column, _pvalue) for column in ("z_pvalue", "fisher_pvalue")),
        figure("flip_flop", lambda flips: "yes" if flips else "no"),
        figure("shortfall", "{:,.1f}".format),
        figure("shortfall_to_four_fifths", "{:,}".format),
    ]


def _pvalue(p: float) -> str:
    return "<0.0001" if p < 0.0001 else f"{p:.4f}"


def _side(table: ComplianceTable) -> str:
    return "above" if table.counts.spec.favorable_decision else "below"


def _meaning_of_selected(spec: AuditSpec) -> str:
    wanted = spec.favorable_decision
    if spec.top is not None:
        rule = f"the column {spec.score!r} is {'' if wanted else 'not '}in {top_share(spec.top)} of the rows"
        rule += f" of its {spec.window}" if isinstance(spec, Monitor) else ""
    elif spec.cutoff is not None:
        rule = f"the column {spec.score!r} is {'above' if wanted else 'at most'} {spec.cutoff:.10g}"
    elif spec.selected is not None and spec.missing_decision is None:
        rule = f"the column {spec.decision!r} is {'' if wanted else 'not '}{spec.selected!r}"
    elif spec.selected is None and spec.positive is None:
        blank = ", or is blank" if spec.missing_decision == wanted else ""
        rule = f"the column {spec.decision!r} records a {'yes' if wanted else 'no'}{blank}"
    else:
        rule = f"the decision is {wanted}, where it is {spec.decision_source}"
    named = f" Those people {spec.terms.get(wanted)}." if spec.decision_names else ""
    return f"Selected means that {rule}.{named}"


def notes_on(table: ComplianceTable) -> list[Note]:
    counts, spec, measures = table.counts, table.counts.spec, {row["measure"] for row in table.rows}
    notes, counted = [], [row for row in table.rows if not row.get("estimated")]
    if "selection_rate" in measures:
        notes.append(Note(_meaning_of_selected(spec)))
        if spec.top and counts.selected is not None:
            # The share itself is not stated, since it could give away a category that is withheld.
            share = counts.selected.sum() / max(counts.n.sum(), 1)
            unsplit = None if counts.segment else describe_unsplit([share if spec.favorable_decision else 1 - share])
            notes += map(Note, filter(None, [describe_selection(spec, []), unsplit]))
    if "scoring_rate" in measures and counts.scoring:
        median = f"{counts.scoring.median:.6g}"
        notes.append(Note(f"The scoring rate is the share {_side(table)} the whole sample's median, {median}."))
        if own := [f"{c.scoring.median:.6g} in {c.segment}" for c in counts.with_segments[1:] if c.scoring]:
            notes.append(Note(f"Each segment's tables use its own median: {joined(own)}."))
    if any(row["under_2_percent"] for row in table.rows):
        note, advice = f"* marks a category with under 2% of the data{' in its table' if spec.segments else ''}.", ""
        if table.excludes_small:
            note += " These are left out of the ratios, and their counts and rates still stand."
        elif table.rule == ADVERSE_IMPACT:
            if not table.estimates:
                note += " Such a category is the reference only if it is named, or if all are that small."
        elif _has_small_reference(table):
            note += " One of them has the highest rate, and so is a reference."
            advice = "With --exclude-small (exclude_small=True), it would not be."
        notes.append(Note(note, advice))
    if table.rule == ADVERSE_IMPACT:
        notes.append(Note(f"{words.LOW} marks a ratio under four-fifths."))
        notes += map(Note, _ON_TESTS if counted else ())
    else:
        advice = "This software is not the independent auditor that it requires."
        notes.append(Note("The law (6 RCNY 5-301) sets no pass mark.", advice))
    if counted and (spec.weight or spec.person):
        where = "in the tables that are not estimated" if table.estimates else "here"
        notes.append(Note(f"Each row counts as one person {where}: weights and repeated people are not allowed for."))
    return [*notes, *map(Note, _notes_on_estimates(table)), *table.readings]


def _notes_on_estimates(table: ComplianceTable) -> list[str]:
    if table.estimates is None:
        return []
    notes = [*estimation_notes(table.estimates.judgement), *_ON_ESTIMATES]
    if table.estimates.measured.uncorrected:
        notes.append("Uncorrected: by regression alone, without the known sample.")
    return [*notes, NO_INFERRED_GROUPS] if all(sex_and_race(table.counts.spec.groups)) else notes
