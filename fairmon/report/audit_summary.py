"""An audit in plain words: each problem once, then what is uncertain, then every group."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.auditing.verdicts.ranking import groups_by_concern
from fairmon.auditing.verdicts.reasons import show_ratio
from fairmon.auditing.verdicts.verdict import FAIL, INCONCLUSIVE, PASS
from fairmon.config.options import AuditSpec
from fairmon.config.terms import amount
from fairmon.ingest.fates import Fate, RowCount, describe_fates
from fairmon.metrics.arrays import Floats, Ints
from fairmon.report.findings.amounts import amounts_like
from fairmon.report.findings.controls import control_rules
from fairmon.report.findings.doubts import doubt_lines
from fairmon.report.findings.problems import problems_in
from fairmon.report.findings.unchecked import left_out, unchecked_lines
from fairmon.report.findings.wording import Finding
from fairmon.report.page import Badge, Cell, Items, Page, Table
from fairmon.report.programme import programme_notes
from fairmon.report.sections import words
from fairmon.report.sections.controls import control_blocks
from fairmon.report.sections.estimated_groups import estimated_tables, estimation_notes, with_notice
from fairmon.text import capitalized, joined, plural

_MOST_IN_FULL = 5
_MOST_TABLE_ROWS = 100
_FigureColumn = tuple[Floats | Ints, Callable[[float], str]]  # each group's figure, and how to write one
_AMOUNTS = {"predicted": "mean_score", "true": "mean_label", "MAE": "mae", "ECCE": "ecce", "noise": "ecce_noise"}
MARKS = {PASS: Badge("pass", "ok"), FAIL: Badge("fail", "FAIL"), INCONCLUSIVE: Badge("inconclusive", "?")}


def summary_page(spec: AuditSpec, judgement: Judgement, footnotes: Sequence[str]) -> Page:
    """It is exact, and withholds nothing."""
    unchecked = list(unchecked_lines(judgement).values())
    return Page.of(
        with_notice(f"{headline(spec, [judgement])} {left_out(len(unchecked))}".strip(), spec),
        *_findings(judgement),
        titled("Large gaps that no chosen check covers:", unchecked),
        titled("Inconclusive:", doubt_lines(judgement, judgement)),
        _group_table(spec, judgement),
        *control_blocks(judgement),
        *estimated_tables(judgement),
        Items(footnotes),
    )


def headline(spec: AuditSpec, judgements: Sequence[Judgement], what_to_give: str = words.WHAT_TO_GIVE) -> str:
    """A multiclass model has several `judgements`, of the same groups."""
    judgement, checks = judgements[0], [verdicts for each in judgements for verdicts in each.checks.values()]
    statuses = [status for verdicts in checks for status in verdicts.status]
    failed = list(dict.fromkeys(verdicts.check.name for verdicts in checks if FAIL in verdicts.status))
    if failed:
        lead = f"FAILED: {', '.join(failed)}."
    elif not statuses:
        lead = f"NOTHING CHECKED: give {what_to_give}"
    elif INCONCLUSIVE in statuses:
        lead = "FAILED under strict: some checks are inconclusive." if spec.strict else "NOTHING FAILED."
    else:
        lead = "PASSED."
    rows = plural(judgement.metrics["selection_rate"].n[0], "row")
    groups = plural(int((~judgement.groups.is_whole).sum()), "group")
    return f"{lead} Verdicts: {words.status_counts(statuses)}, on {rows} in {groups}."


def _findings(judgement: Judgement) -> list[Items]:
    findings = [Finding(judgement, problem) for problem in problems_in(judgement)]
    return numbered_findings([(each.title, [*each.lines, failed_checks(each), each.advice]) for each in findings])


def numbered_findings(findings: Sequence[tuple[str, Sequence[str]]]) -> list[Items]:
    """From each one's title and lines."""
    blocks = [Items(lines, f"{k}. {title}.") for k, (title, lines) in enumerate(findings[:_MOST_IN_FULL], 1)]
    rest = [f"{title}." for title, _ in findings[_MOST_IN_FULL:]]
    if len(rest) > _MOST_IN_FULL:
        rest[_MOST_IN_FULL:] = ["The others are marked FAIL in the table."]
    return [*blocks, titled("Also found:", rest)]


def failed_checks(finding: Finding) -> str:
    """The figures as `--format json` has them, under the names that the options take."""
    judgement, figures = finding.judgement, []
    for check, k, _, _ in finding.problem.own:
        observed, tolerance = judgement.checks[check].observed[k], judgement.checks[check].tolerance[k]
        figures.append(f"{check} ({words.figure(check, observed, tolerance)}, limit {words.limit(check, tolerance)})")
    return f"{judgement.groups.names[finding.problem.group]} fails {', '.join(figures)}."


def titled(title: str, lines: Sequence[str]) -> Items:
    return Items(lines, title if lines else "")


def _group_table(spec: AuditSpec, judgement: Judgement) -> Table:
    groups, size = judgement.groups, judgement.metrics["selection_rate"].n
    ratio_limit = words.ratio_limit(spec)
    columns = _figure_columns(spec, judgement, ratio_limit)
    marks = np.full((len(groups), len(judgement.checks)), "", object)
    for column, verdicts in enumerate(judgement.checks.values()):
        marks[verdicts.group, column] = [MARKS[status] for status in verdicts.status]

    failing, low_ratio = judgement.failing, judgement.metrics["impact_ratio"].value < ratio_limit
    concern = np.argsort(groups_by_concern(judgement))
    priority = np.lexsort((concern, ~(failing | low_ratio), ~groups.is_everyone))
    shown, hidden = priority[:_MOST_TABLE_ROWS], priority[_MOST_TABLE_ROWS:]

    def row(group: int) -> list[Cell]:
        values = groups.own_key(group)[1]
        name = f"  {words.values_name(values)}" if values else "  " * int(groups.is_in_segment[group]) + "everyone"
        cells = [None if np.isnan(figures[group]) else show(figures[group]) for figures, show in columns.values()]
        return [name if len(name) <= 60 else f"{name[:28]}...{name[-29:]}", *cells, *marks[group]]

    rows = words.under_headings(
        groups, shown[np.lexsort((shown, -size[shown], words.table_order(groups)[shown]))].tolist(), row
    )
    notes = []
    if len(hidden):
        notes.append(
            f"Not shown: {plural(len(hidden), 'group')}, of which {failing[hidden].sum():,} fail and "
            f"{low_ratio[hidden].sum():,} have a ratio under {ratio_limit:g}. --format csv lists them all."
        )
    if judgement.checks:
        notes += ["ok: passes", "?: inconclusive"]
    if low_ratio.any():
        notes.append(f"*: under {ratio_limit:g}")
    if "treated" in columns:
        notes.append("treated: of those with decision 1")
    if "predicted" in columns:
        notes.append(
            "predicted, true: mean amounts   MAE: mean absolute error" if "true" in columns else "predicted: the mean"
        )
    if "noise" in columns:
        notes.append("noise: the ECCE that perfect scores would show")
    header = ["group", *columns, *(verdicts.check.heading for verdicts in judgement.checks.values())]
    return Table(header, rows, note="   ".join(notes), right=range(1, len(columns) + 1))


def _figure_columns(spec: AuditSpec, judgement: Judgement, ratio_limit: float) -> dict[str, _FigureColumn]:
    """By heading, those that have a figure."""
    value = {name: found.value for name, found in judgement.metrics.items()}
    favourable = value["selection_rate"] if spec.favorable_decision else 1 - value["selection_rate"]

    def marked_ratio(ratio: float) -> str:
        return show_ratio(ratio, ratio_limit) + ("*" if ratio < ratio_limit else " ")

    columns: dict[str, _FigureColumn] = {
        "rows": (judgement.metrics["selection_rate"].n, "{:,}".format),
        spec.terms.favourable_name or "favourable": (favourable, "{:.1%}".format),
        "ratio": (value["impact_ratio"], marked_ratio),
        **({"treated": (value["treatment_rate"], "{:.1%}".format)} if "treatment_rate" in value else {}),
        "FPR": (value["fpr"], "{:.2%}".format),
        "FNR": (value["fnr"], "{:.2%}".format),
        "ECCE": (value["ecce"], "{:.4f}".format),
        "noise": (value["ecce_noise"], "{:.4f}".format),
    }
    if spec.is_regression:
        amounts = {heading: (value[name], amounts_like(value[name])) for heading, name in _AMOUNTS.items()}
        columns = {"rows": columns["rows"]} | amounts | columns | amounts
    for verdicts in judgement.checks.values():
        if (metric := verdicts.check.metrics[0]) in ("ppv", "fdr", "npv", "accuracy"):
            columns[metric if metric == "accuracy" else metric.upper()] = (value[metric], "{:.2%}".format)
    return {heading: (figures, show) for heading, (figures, show) in columns.items() if not np.isnan(figures).all()}


def decision_rule(spec: AuditSpec) -> str:
    if spec.is_regression:
        rule = f"{capitalized(words.wanted_amounts(spec))} are taken as favourable."
        return f"{rule} The decision is {spec.decision_source}." if spec.has_decision else rule
    if not spec.has_decision:
        return "There is no threshold, so decisions were not checked."
    return f"The decision is {spec.decision_source}. Decision {spec.favorable_decision} is taken as favourable."


def stated_rules(spec: AuditSpec, judgement: Judgement, rows: Sequence[RowCount]) -> list[str]:
    limits = {name: words.plain_limit(verdicts.tolerance[0]) for name, verdicts in judgement.checks.items()}
    if "mean_gap" in limits and judgement.score_deviation is not None and judgement.score_deviation[0] > 0:
        # A few huge scores widen it, which a reader can see only in the amount's own units.
        size = amount(judgement.checks["mean_gap"].tolerance[0] * judgement.score_deviation[0])
        limits["mean_gap"] += f" (a gap of {size}{' over all rows' if spec.segments else ''})"
    return [decision_rule(spec), *programme_notes(spec, judgement), *rules_of_rows(spec, judgement, rows, limits)]


def rules_of_rows(
    spec: AuditSpec, judgement: Judgement, rows: Sequence[RowCount], tolerances: Mapping[str, str]
) -> list[str]:
    """How rows were compared and counted, and each check's tolerance."""
    rules = []
    if spec.segments:
        rules.append(f"Groups are compared over all rows, and again within each {joined(spec.segments)}.")
    if spec.weight:
        rules.append(f"{words.figures_name(spec)} are weighted by {spec.weight!r}, and counts are of rows.")
    rules += control_rules(judgement)
    if spec.purpose:
        rules.append(f"The checks are those for the purpose {spec.purpose}.")
    if limits := ", ".join(f"{name} {limit}" for name, limit in tolerances.items()):
        rules.append(
            f"Tolerances: {limits}. The chance of any false failure is at most 5%, and so is that of each false pass."
        )
    if unlabelled := spec.label and judgement.metrics["selection_rate"].n[0] - judgement.metrics["base_rate"].n[0]:
        kind = "Treated, or no label" if spec.treated else "No label"
        rules.append(f"{kind}: {plural(int(unlabelled), 'row')}, used only where a label is not needed.")
    if any(count.fate == Fate.REJECTED and count.n for count in rows):
        rules.append(f"A row is rejected for an empty or NaN {' or '.join(map(repr, spec.required_columns))}.")
    return [*rules, *estimation_notes(judgement), *describe_fates(rows), *words.unknown_values(spec, judgement.groups)]
