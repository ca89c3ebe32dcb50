"""An audit in plain words: what failed first, then what is uncertain, then every group."""

from collections.abc import Callable, Sequence

import numpy as np

from fairmon.auditing.verdicts.judge import Judgement
from fairmon.auditing.verdicts.parity import show_ratio
from fairmon.auditing.verdicts.verdict import FAIL, INCONCLUSIVE, PASS, Verdicts
from fairmon.config.checks import MEANINGS, PARITY_CHECKS, fails_under, needs_labels
from fairmon.config.options import AuditSpec
from fairmon.ingest.fates import Fate, RowCount, describe_fates
from fairmon.metrics.arrays import Ints
from fairmon.report.page import Badge, Cell, Items, Page, Table
from fairmon.report.sections.quality import describe_unknown
from fairmon.text import plural

_EXPLAINED_PER_CHECK = 3
_MOST_TABLE_ROWS = 100
_HEADINGS = {
    "calibration": "calib",
    "predictive_parity": "pred",
    "independence": "indep",
    "separation": "sep",
    "four_fifths": "4/5",
}
MARKS = {PASS: Badge("pass", "ok"), FAIL: Badge("fail", "FAIL"), INCONCLUSIVE: Badge("inconclusive", "?")}


def summary(spec: AuditSpec, judgement: Judgement, footnotes: Sequence[str]) -> str:
    return summary_page(spec, judgement, footnotes).text()


def summary_page(spec: AuditSpec, judgement: Judgement, footnotes: Sequence[str]) -> Page:
    """It is exact, and withholds nothing."""
    return Page.of(
        _headline(spec, judgement),
        *(_failures(name, verdicts, judgement, spec) for name, verdicts in judgement.checks.items()),
        _doubts(judgement, spec),
        _group_table(spec, judgement),
        Items(footnotes),
    )


def _headline(spec: AuditSpec, judgement: Judgement) -> str:
    statuses = [status for verdicts in judgement.checks.values() for status in verdicts.status]
    failed = [name for name, verdicts in judgement.checks.items() if FAIL in verdicts.status]
    if failed:
        lead = f"FAILED: {', '.join(failed)}."
    elif not statuses:
        lead = "NOTHING CHECKED: give a label, a threshold or a decision column."
    elif INCONCLUSIVE in statuses:
        lead = "FAILED under strict: some checks are inconclusive." if spec.strict else "NOTHING FAILED."
    else:
        lead = "PASSED."
    counts = ", ".join(f"{statuses.count(status):,} {status}" for status in (FAIL, INCONCLUSIVE, PASS))
    rows = plural(judgement.metrics["selection_rate"].n[0], "row")
    groups = plural(int((~judgement.groups.is_everyone).sum()), "group")
    return f"{lead} Verdicts: {counts}, on {rows} in {groups}."


def _by_evidence(verdicts: Verdicts, status: str, low_is_harm: bool) -> Ints:
    """The verdicts of one status, those whose interval lies furthest towards harm first."""
    nearness = verdicts.high if low_is_harm else -verdicts.low
    chosen = np.flatnonzero(verdicts.status == status)
    return chosen[np.lexsort((-verdicts.n[chosen], nearness[chosen]))]


def _whole_groups_first(chosen: Ints, verdicts: Verdicts, judgement: Judgement) -> Ints:
    """A whole attribute's group says more than its many crossings do."""
    depth = [abs(len(judgement.groups.keys[verdicts.group[k]][0]) - 1) for k in chosen]
    return chosen[np.argsort(depth, kind="stable")]


def _entry(verdicts: Verdicts, k: int, judgement: Judgement, prefix: str = "") -> str:
    who = f"{judgement.groups.names[verdicts.group[k]]} ({plural(verdicts.n[k], 'row')})"
    return f"{prefix}{who}: {verdicts.reason[k]}"


def _failures(name: str, verdicts: Verdicts, judgement: Judgement, spec: AuditSpec) -> Items:
    failing = _by_evidence(verdicts, FAIL, fails_under(name, spec.favorable_decision))
    if not len(failing):
        return Items([])
    failing = _whole_groups_first(failing, verdicts, judgement)
    lines = [_entry(verdicts, k, judgement) for k in failing[:_EXPLAINED_PER_CHECK]]
    if len(failing) > _EXPLAINED_PER_CHECK:
        lines.append("The others are marked FAIL in the table.")
    return Items(lines, f"{name} fails for {plural(len(failing), 'group')} ({MEANINGS[name]}):")


def _doubts(judgement: Judgement, spec: AuditSpec) -> Items:
    lines = []
    for name, verdicts in judgement.checks.items():
        sign = -1 if fails_under(name, spec.favorable_decision) else 1
        beyond = sign * verdicts.observed > sign * verdicts.tolerance
        waiting = judgement.immature[verdicts.group] & needs_labels(name)
        undecided = _whole_groups_first(_by_evidence(verdicts, INCONCLUSIVE, sign < 0), verdicts, judgement)
        if len(undecided):
            lead = undecided[(beyond | waiting)[undecided].argmax()]
            lines.append(_entry(verdicts, lead, judgement, f"{name}, {len(undecided):,} undecided, such as "))
    return Items(lines, "Inconclusive:" if lines else "")


def _group_table(spec: AuditSpec, judgement: Judgement) -> Table:
    groups, value = judgement.groups, {name: found.value for name, found in judgement.metrics.items()}
    ratio_limit = spec.tolerances.get("four_fifths") or 0.8
    favourable = value["selection_rate"] if spec.favorable_decision else 1 - value["selection_rate"]
    formats: dict[str, tuple[Sequence[float], Callable[[float], str]]] = {
        "rows": (judgement.metrics["selection_rate"].n.tolist(), "{:,}".format),
        "favourable": (favourable.tolist(), "{:.1%}".format),
        "ratio": (
            value["impact_ratio"].tolist(),
            lambda ratio: show_ratio(ratio, ratio_limit) + ("*" if ratio < ratio_limit else " "),
        ),
        "FPR": (value["fpr"].tolist(), "{:.2%}".format),
        "FNR": (value["fnr"].tolist(), "{:.2%}".format),
        "ECCE": (value["ecce"].tolist(), "{:.4f}".format),
        "noise": (value["ecce_noise"].tolist(), "{:.4f}".format),
    }
    for name in filter(PARITY_CHECKS.__contains__, judgement.checks):
        if (metric := PARITY_CHECKS[name].metrics[0]) in ("ppv", "fdr", "npv", "accuracy"):
            formats[metric if metric == "accuracy" else metric.upper()] = (value[metric].tolist(), "{:.2%}".format)
    formats = {heading: column for heading, column in formats.items() if not np.isnan(column[0]).all()}
    marks = np.full((len(groups), len(judgement.checks)), "", object)
    for column, verdicts in enumerate(judgement.checks.values()):
        marks[verdicts.group, column] = [MARKS[status] for status in verdicts.status]

    failing, low_ratio = (marks == MARKS[FAIL]).any(axis=1), value["impact_ratio"] < ratio_limit
    size = judgement.metrics["selection_rate"].n
    priority = np.lexsort((-size, ~low_ratio, ~failing, ~groups.is_everyone))
    shown, hidden = priority[:_MOST_TABLE_ROWS], priority[_MOST_TABLE_ROWS:]
    rows: list[list[Cell]] = []
    family = 0
    for group in shown[np.lexsort((-size[shown], groups.family[shown]))].tolist():
        attributes, values = groups.keys[group]
        if groups.family[group] != family:
            family = groups.family[group]
            rows.append([" / ".join(attributes)])
        name = "  " + " / ".join("(missing)" if v is None else v for v in values) if values else "everyone"
        cells = ["-" if np.isnan(column[group]) else show(column[group]) for column, show in formats.values()]
        rows.append([name if len(name) <= 60 else f"{name[:28]}...{name[-29:]}", *cells, *marks[group]])
    header = ["group", *formats, *(_HEADINGS.get(name, name) for name in judgement.checks)]
    notes = []
    if len(hidden):
        notes.append(
            f"Not shown: {plural(len(hidden), 'group')}, of which {failing[hidden].sum():,} fail and "
            f"{low_ratio[hidden].sum():,} have a ratio under {ratio_limit:g}. --format csv lists them all."
        )
    legend = ["ok: passes", "?: inconclusive"] if judgement.checks else []
    legend += [f"*: under {ratio_limit:g}"] if low_ratio.any() else []
    legend += ["noise: the ECCE that perfect scores would show"] if "noise" in formats else []
    return Table(header, rows, note=" ".join([*notes, "   ".join(legend)]), right=range(1, len(formats) + 1))


def decision_rule(spec: AuditSpec) -> str:
    if not spec.has_decision:
        return "There is no threshold, so decisions were not checked."
    return f"The decision is {spec.decision_source}. Decision {spec.favorable_decision} is taken as favourable."


def stated_rules(spec: AuditSpec, judgement: Judgement, rows: Sequence[RowCount] | int) -> list[str]:
    rules = [decision_rule(spec)]
    if spec.purpose:
        rules.append(f"The checks are those for the purpose {spec.purpose}.")
    if judgement.checks:
        limits = ", ".join(f"{name} {v.tolerance[0]:.3g}" for name, v in judgement.checks.items())
        rules.append(f"Tolerances: {limits}. All verdicts hold together at 95%.")
    if unlabelled := spec.label and judgement.metrics["selection_rate"].n[0] - judgement.metrics["base_rate"].n[0]:
        rules.append(f"No label: {plural(int(unlabelled), 'row')}, used only where a label is not needed.")
    rows = [RowCount("predictions", Fate.REJECTED, rows)] if isinstance(rows, int) else rows
    if any(count.fate == Fate.REJECTED and count.n for count in rows):
        rules.append(f"A row is rejected for an empty or NaN {' or '.join(map(repr, spec.required_columns))}.")
    return [*rules, *describe_fates(rows), *describe_unknown(spec, judgement.groups)]
