"""Checks, figures and lists as a report writes them."""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from math import isfinite, isnan

import numpy as np

from fairmon.auditing.verdicts.reasons import show_ratio
from fairmon.auditing.verdicts.verdict import FAIL, INCONCLUSIVE, PASS, Verdicts
from fairmon.config import terms
from fairmon.config.checks import AMOUNT_CHECKS, CHECKS, DEFAULT_RATIO, PARITY_CHECKS
from fairmon.config.options import AuditSpec
from fairmon.metrics.arrays import Ints
from fairmon.metrics.groups import Groups
from fairmon.metrics.segments import in_segment
from fairmon.report.page import Badge, Cell
from fairmon.text import capitalized

DASH, LOW, WITHHELD = "\N{EN DASH}", "\N{BLACK DOWN-POINTING TRIANGLE}", "withheld"
_FINEST_SHARE = 1e-5
WHAT_TO_GIVE = "a label, a threshold or a decision column. If the score is a predicted amount, add --task regression."
BADGES = {FAIL: Badge("fail", "Fail"), INCONCLUSIVE: Badge("inconclusive", "Inconclusive"), PASS: Badge("pass", "Pass")}


def title(check: str) -> str:
    """Of a check, or of a watch such as logs_stopped."""
    return CHECKS[check].title if check in CHECKS else check.replace("_", " ").capitalize()


def is_gap(check: str) -> bool:
    return check in PARITY_CHECKS and not PARITY_CHECKS[check].is_ratio


def figure(check: str, value: float, tolerance: float, *, unit: bool = True) -> str:
    if not isfinite(value):
        return DASH if isnan(value) else "\N{INFINITY}"
    if is_gap(check):
        return f"{100 * value:z.1f}{' points' if unit else ''}".replace("-", "\N{MINUS SIGN}")
    if CHECKS[check].is_ratio:
        return show_ratio(value, tolerance)
    if check in AMOUNT_CHECKS:
        return f"{value:z.3f}".replace("-", "\N{MINUS SIGN}")
    # Only amounts have such tolerances.
    if tolerance > 1 or 0 < tolerance < _FINEST_SHARE:
        return terms.amount(value)
    return f"{value:.{4 if tolerance > 0.001 else 6}f}"


def limit(check: str, tolerance: float) -> str:
    return f"{100 * tolerance:.3g} points" if is_gap(check) else plain_limit(tolerance)


def plain_limit(tolerance: float) -> str:
    """As an option takes it, but for separators of thousands."""
    return terms.amount(tolerance) if "e" in (text := f"{tolerance:.3g}") else DASH if isnan(tolerance) else text


def meaning(spec: AuditSpec, check: str) -> str:
    is_of_amounts = spec.is_regression and check == "calibration"
    return capitalized(
        "predictions should match the true amounts on average" if is_of_amounts else CHECKS[check].meaning
    )


def bound(verdicts: Verdicts) -> str:
    return "at least" if verdicts.fails_under else "at most"


def rule(verdicts: Verdicts, tolerance: float) -> str:
    return f"tolerance: {bound(verdicts)} {limit(verdicts.check.name, tolerance)}"


def percent(rate: float | None) -> str:
    return DASH if rate is None or isnan(rate) else terms.percent(rate)


def figures_name(spec: AuditSpec) -> str:
    return "Amounts" if spec.is_regression else "Rates"


def wanted_amounts(spec: AuditSpec) -> str:
    return "higher amounts" if spec.favorable_decision else "lower amounts"


def status_counts(statuses: Sequence[str]) -> str:
    return ", ".join(f"{statuses.count(status):,} {status}" for status in (FAIL, INCONCLUSIVE, PASS))


def ratio_limit(spec: AuditSpec) -> float:
    """Tables mark the impact ratios under this."""
    return spec.tolerances.get("four_fifths") or DEFAULT_RATIO


def under_headings(groups: Groups, listed: Iterable[int], row: Callable[[int], list[Cell]]) -> list[list[Cell]]:
    """Each listed group's row, with a subheading wherever the segment or the attributes change."""
    rows: list[list[Cell]] = []
    for heading, peers in groupby(listed, lambda group: _heading(groups, group)):
        if heading:
            rows.append([heading])
        rows += map(row, peers)
    return rows


def _heading(groups: Groups, group: int) -> str:
    attributes = " / ".join(groups.own_key(group)[0])
    return in_segment(attributes, *groups.keys[group]) if attributes else groups.segment_names[group] or ""


def table_order(groups: Groups) -> Ints:
    """Each group's rank in a table: those of one segment stand together, and peers are equal."""
    return np.asarray(groups.whole * len(groups) + groups.peer_set)


def row_name(groups: Groups, group: int) -> str:
    """Under its heading."""
    return values_name(groups.own_key(group)[1])


def version_name(model_version: str) -> str:
    return model_version or "(unnamed)"


def values_name(values: Sequence[str | None]) -> str:
    return " / ".join("(missing)" if value is None else value for value in values) or "Everyone"


def unknown_values(spec: AuditSpec, groups: Groups) -> list[str]:
    cells = (groups.own_key(cell)[1] for cell in groups.cells)
    return spec.unknown_values.describe(spec.compared, zip(*cells, strict=True))


def menu_note(offered: int, total: int) -> str:
    return f" The menu has {offered:,} of {total:,} groups. The rest have too few people, or are of less concern."
