"""Every group's verdicts and rates, as tables."""

import numpy as np

from fairmon.auditing.verdicts.reasons import reasons_in_parts, show_ratio
from fairmon.auditing.verdicts.verdict import FAIL, INCONCLUSIVE, NO_GROUP, PASS, Cause
from fairmon.config.checks import CHECKS, PARITY_CHECKS, SCORE_CHECKS
from fairmon.metrics.estimates import Estimate
from fairmon.report.page import Block, Cell, Choice, Figure, Gauge, Label, Section, Table
from fairmon.report.sections import words
from fairmon.report.sections.view import MOST_VERSIONS, View
from fairmon.text import capitalized, joined, plural

_HEADINGS = {
    "treatment_rate": "Treated, of the selected",
    "base_rate": "Outcome rate",
    "mean_score": "Mean score",
    "fpr": "False positive rate",
    "fnr": "False negative rate",
    "ppv": "Precision (PPV)",
    "fdr": "False discovery rate",
    "npv": "NPV",
    "accuracy": "Accuracy",
    "auc": "AUC",
}
_AMOUNT_HEADINGS = {
    "mean_score": "Mean prediction",
    "mean_label": "Mean true amount",
    "bias": "Bias",
    "mae": "Mean absolute error",
    "rmse": "RMSE",
}
_AMOUNTS_NOTE = (
    " Bias is the prediction less the true amount, on average. RMSE, the root mean squared error, gives large errors "
    "more weight."
)
_ONLY_IF_CHECKED = ("treatment_rate", "ppv", "fdr", "npv")
_LACK_OF_ROWS = (Cause.TOO_FEW, Cause.NO_ROWS)
_HIDDEN = "\N{DAGGER}"
_MOST_NAMED = 8


def verdicts_section(view: View) -> Section:
    checks = sorted(view.judgement.checks, key=lambda check: not view.count(FAIL, check))
    blocks: list[Block] = [
        "A check fails when the whole interval is beyond the tolerance, and passes when it is wholly within. "
        "In each drawing, the dot is the figure, the bar is its interval and the upright line is the tolerance.",
        *scoreboard(view),
    ]
    if len(view.versions) > MOST_VERSIONS:
        blocks.append(f"Tables and charts cover the latest {MOST_VERSIONS} of {len(view.versions):,} model versions.")
    tables = [(check, part) for part in view.detailed for check in checks if part in view.parts_checked(check)]
    # Paper gets the table behind each finding.
    behind = dict.fromkeys((p.own[0].check, int(view.groups.part[p.group])) for p in view.problems)
    tables.sort(key=lambda table: table not in behind)
    options = [(f"{words.title(c)}{view.under_model(part)}", [verdict_table(view, c, part)]) for c, part in tables]
    return Section("Verdicts", [*blocks, Choice("Check", options, printed=max(len(behind), 1))] if options else [])


def scoreboard(view: View) -> list[Table]:
    rows: list[list[Cell]] = []
    for check, verdicts in view.judgement.checks.items():
        counts = [view.count(status, check) for status in (FAIL, INCONCLUSIVE, PASS)]
        ends = dict.fromkeys(words.limit(check, end) for end in (verdicts.tolerance.min(), verdicts.tolerance.max()))
        name = Label(words.title(check), f"{capitalized(verdicts.check.meaning)}.")
        bound = Figure(f"{words.bound(verdicts)} {' to '.join(ends)}")
        rows.append([name, words.BADGES[verdicts.overall_status], *counts, bound])
    return [Table(["Check", "Verdict", "Fail", "Inconclusive", "Pass", "Tolerance"], rows)] if rows else []


def verdict_table(view: View, check: str, part: int) -> Table:
    verdicts, groups, position = view.judgement.checks[check], view.groups, view.position[check]
    listed, left_out = view.listed(part)
    listed = [group for group in listed if position[group] >= 0]
    statuses = verdicts.status[position[listed]].tolist()
    listed, without_rows = _with_something_to_show(view, check, listed)
    chosen = position[listed]
    tolerance = view.tolerance(check, part)
    figures = np.concatenate(
        [verdicts.observed[chosen], [0, 1 if CHECKS[check].is_ratio else 2 * tolerance, tolerance]]
    )
    figures = figures[np.isfinite(figures)]
    scale = (1.2 * figures.min(), 1.2 * figures.max() or 1)
    remarks = reasons_in_parts(view.judgement, verdicts).remarks
    noise = view.judgement.metrics["ecce_noise"].value
    beside = "Reference" if check not in SCORE_CHECKS else "Noise level" if check == "calibration" else None

    def row(group: int) -> list[Cell]:
        k = position[group]
        observed, low, high = (float(values[k]) for values in (verdicts.observed, verdicts.low, verdicts.high))
        badge, reference = words.BADGES[verdicts.status[k]], verdicts.reference[k]
        bounds = " to ".join(words.figure(check, bound, tolerance, unit=False) for bound in (low, high))
        figure = Figure(words.figure(check, observed, tolerance), "" if np.isnan([low, high]).all() else bounds)
        gauge: Cell = Gauge(observed, low, high, tolerance, scale, badge.tone) if np.isfinite(observed) else ""
        cells: list[Cell] = [words.row_name(groups, group), badge, figure, gauge, int(verdicts.n[k])]
        if beside == "Reference":
            cells.append("" if reference == NO_GROUP else words.row_name(groups, reference))
        elif beside:
            cells.append(Figure(words.figure(check, noise[group], tolerance)))
        return [*cells, "" if verdicts.status[k] == PASS else remarks[k]]

    counted = _rows_counted(view, check)
    header = ["Group", "Verdict", CHECKS[check].figure, "", counted, *filter(None, [beside]), "Remark"]
    rows = words.under_headings(groups, listed, row)
    width = len(header) if any(cells[-1] for cells in rows if len(cells) > 1) else len(header) - 1
    note = " ".join([f"{left_out}{capitalized(view.rule(check, tolerance))}.", *without_rows])
    title = f"{capitalized(verdicts.check.meaning)}: {words.status_counts(statuses)}"
    return Table(header[:width], [cells[:width] for cells in rows], title, note, empty=note)


def _with_something_to_show(view: View, check: str, listed: list[int]) -> tuple[list[int], list[str]]:
    """The groups that get a row, and sentences that give the others' verdicts."""
    verdicts, groups, position = view.judgement.checks[check], view.groups, view.position[check]
    kept, n_small, hidden = [], 0, dict[str, list[str]]()
    for group in listed:
        k = position[group]
        is_small = verdicts.status[k] == INCONCLUSIVE and view.unredacted.checks[check].cause[k] in _LACK_OF_ROWS
        if is_small and groups.n_attributes[group] > 1:
            n_small += 1
        elif verdicts.cause[k] is Cause.WITHHELD:
            hidden.setdefault(verdicts.status[k], []).append(groups.names[group])
        else:
            kept.append(group)
    said = [f"{plural(n_small, 'more combination')}: too few people to tell."] if n_small else []
    if hidden:
        said.append(f"These have no figures here, which could reveal fewer than {view.spec.min_cell} people.")
    for status, badge in words.BADGES.items():
        if names := hidden.get(status):
            said.append(f"{badge.text}: {joined(names, None if status == FAIL else _MOST_NAMED)}.")
    return kept, said


def _rows_counted(view: View, check: str) -> str:
    """A heading that says which of a group's rows the check reads."""
    metrics = CHECKS[check].metrics
    among = view.spec.terms.rate(metrics[0]).among if check in PARITY_CHECKS and len(metrics) == 1 else ""
    return f"Rows of {among}" if among else "Rows with a label" if CHECKS[check].needs_labels else "Rows"


def rates_section(view: View) -> Section:
    options = [(words.version_name(view.versions[part]), [rates_table(view, part)]) for part in view.detailed]
    return Section(words.figures_name(view.spec), [Choice("Model", options)] if len(options) > 1 else options[0][1])


def rates_table(view: View, part: int) -> Table:
    spec, groups, may = view.spec, view.groups, view.shown.metric("selection_rate")
    listed, left_out = view.listed(part)
    checked = {metric for check in spec.tolerances if check in PARITY_CHECKS for metric in PARITY_CHECKS[check].metrics}
    ratio_limit = words.ratio_limit(spec)
    favourable = capitalized(spec.terms.favourable_name or "favourable decisions")
    headings = {"selection_rate": favourable, "impact_ratio": "Impact ratio"} | {
        name: heading for name, heading in _HEADINGS.items() if name in checked or name not in _ONLY_IF_CHECKED
    }
    amounts = _AMOUNT_HEADINGS if spec.is_regression else {}
    headings = amounts | headings | amounts
    shows = {name: words.amounts_like(view.judgement.metrics[name].value[listed]) for name in amounts}
    names = [name for name in headings if not np.isnan(view.unredacted.metrics[name].value[listed]).all()]
    # Each pooled row takes the place of its first member.
    pools = {members[0]: k for k, members in enumerate(view.pooled.members) if groups.part[members[0]] == part}
    pools = {first: k for first, k in pools.items() if view.pooled.metrics["selection_rate"].n[k]}

    def cell(name: str, found: Estimate, at: int, *, is_defined: bool) -> Figure:
        value, low, high = (float(values[at]) for values in (found.value, found.low, found.high))
        if np.isnan(value):
            return Figure(_HIDDEN if is_defined else words.DASH)
        if name == "selection_rate" and not spec.favorable_decision:
            value, low, high = 1 - value, 1 - high, 1 - low
        if name == "impact_ratio":
            mark = f"{words.LOW} " if value < ratio_limit else ""
            detail = "reference" if low == high else f"{low:.3f} to {high:.3f}"
            return Figure(mark + show_ratio(value, ratio_limit), detail)
        plain = "{:.3f}" if name == "auc" else "{:,.2f}" if name == "mean_score" and spec.raw_score else None
        show = shows.get(name) or (plain.format if plain else words.percent)
        # A crossing's intervals would triple the table.
        has_interval = not np.isnan(low) and (found is view.pooled.metrics[name] or groups.n_attributes[at] < 2)
        return Figure(show(value), f"{show(low).rstrip('%')} to {show(high).rstrip('%')}" if has_interval else "")

    def row(group: int) -> list[Cell]:
        if group in pools:
            found, k = view.pooled.metrics, pools[group]
            cells = (cell(name, found[name], k, is_defined=False) for name in names)
            return [_pool_name(view, view.pooled.members[k]), int(found["selection_rate"].n[k]), *cells]
        found, exact = view.judgement.metrics, view.unredacted.metrics
        cells = (cell(name, found[name], group, is_defined=not np.isnan(exact[name].value[group])) for name in names)
        return [words.row_name(groups, group), int(found["selection_rate"].n[group]), *cells]

    in_order = sorted([*(g for g in listed if may[g]), *pools], key=words.table_order(groups).__getitem__)
    rows = words.under_headings(groups, in_order, row)
    note = f"{left_out}Below a figure is its own 95% interval."
    if hidden := [groups.names[group] for group in listed if not may[group]]:
        note += f" For privacy, these have no row of their own: {joined(hidden, _MOST_NAMED)}."
    if any(Figure(_HIDDEN) in cells for cells in rows):
        note += f" {_HIDDEN} could reveal fewer than {spec.min_cell} people, itself or by subtraction."
    if low_ratios := int((view.judgement.metrics["impact_ratio"].value[listed] < ratio_limit).sum()):
        note += f" {words.LOW} marks a ratio under {ratio_limit:g} ({plural(low_ratios, 'group')})."
    if "bias" in names:
        note += _AMOUNTS_NOTE
    if "base_rate" in names:
        note += f" The outcome rate is the share who {spec.terms.had(1)}."
    empty = f"No group has the {spec.min_cell} people that a figure needs."
    return Table(["Group", "Rows", *map(headings.__getitem__, names)], rows, note=note, empty=empty)


def _pool_name(view: View, members: list[int]) -> str:
    names = [words.row_name(view.groups, group) for group in members]
    return f"{joined(names) if len(names) <= 3 else plural(len(names), 'other group')}, together"
