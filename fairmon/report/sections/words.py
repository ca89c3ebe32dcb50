"""Checks, figures and lists as a report writes them."""

from collections.abc import Sequence
from math import isfinite, isnan

from fairmon.auditing.verdicts.parity import show_ratio
from fairmon.auditing.verdicts.verdict import FAIL, INCONCLUSIVE, PASS
from fairmon.config.checks import PARITY_CHECKS
from fairmon.report.page import Badge
from fairmon.text import listing

DASH, LOW, WITHHELD = "\N{EN DASH}", "\N{BLACK DOWN-POINTING TRIANGLE}", "withheld"
BADGES = {FAIL: Badge("fail", "Fail"), INCONCLUSIVE: Badge("inconclusive", "Inconclusive"), PASS: Badge("pass", "Pass")}
_INITIALS = ("tpr", "fpr", "fnr", "tnr", "ppv", "fdr", "npv", "for")
_FAULTS = {
    "calibration": "Scores do not match outcomes for {}",
    "predictive_parity": "The same score means a different outcome for {}",
    "independence": "Favourable decisions are rarer for {}",
    "four_fifths": "Favourable decisions are rarer for {}",
    "separation": "Wrong decisions work against {}",
}
_QUANTITIES = {
    "calibration": "Calibration error (ECCE)",
    "predictive_parity": "Gap in outcomes at equal scores",
    "independence": "Gap in favourable decisions",
    "four_fifths": "Ratio of favourable decisions",
    "separation": "Gap in error rates",
}


def title(check: str) -> str:
    first, *rest = check.replace("four_fifths", "four-fifths").split("_")
    return " ".join([first.upper() if first in _INITIALS else first.capitalize(), *rest])


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}{'' if text.endswith('.') else '.'}"


def fault(check: str, who: str) -> str:
    return _FAULTS[check].format(who) if check in _FAULTS else f"The {_rate(check)} is worse for {who}"


def quantity(check: str) -> str:
    return _QUANTITIES.get(check) or f"{'Ratio of' if is_ratio(check) else 'Gap in'} {_rate(check)}"


def is_ratio(check: str) -> bool:
    return check in PARITY_CHECKS and PARITY_CHECKS[check].is_ratio


def is_gap(check: str) -> bool:
    return check in PARITY_CHECKS and not PARITY_CHECKS[check].is_ratio


def figure(check: str, value: float, tolerance: float, *, unit: bool = True) -> str:
    if not isfinite(value):
        return DASH if isnan(value) else "\N{INFINITY}"
    if is_gap(check):
        return f"{100 * value:z.1f}{' points' if unit else ''}".replace("-", "\N{MINUS SIGN}")
    return show_ratio(value, tolerance) if is_ratio(check) else f"{value:.{4 if tolerance > 0.001 else 6}f}"


def limit(check: str, tolerance: float) -> str:
    return f"{100 * tolerance:.3g} points" if is_gap(check) else f"{tolerance:.3g}"


def percent(rate: float | None) -> str:
    """Never rounded to none or all."""
    if rate is None or isnan(rate):
        return DASH
    nearest_end = min(rate, 1 - rate)
    return f"{rate:.{1 if nearest_end <= 0 or nearest_end >= 0.01 else 2 if nearest_end >= 0.001 else 3}%}"


def listed(names: Sequence[str], most: int | None = None) -> str:
    """Names of crossed groups hold commas, so those are set apart with semicolons."""
    separator = "; " if any(", " in name for name in names) else ", "
    if most is not None and len(names) > most + 1:
        return listing(names, most, str, separator)
    if len(names) < 2:
        return "".join(names)
    return f"{separator.join(names[:-1])}{'; and' if separator == '; ' else ' and'} {names[-1]}"


def version_name(model_version: str) -> str:
    return model_version or "(unnamed)"


def values_name(values: Sequence[str | None]) -> str:
    return " / ".join("(missing)" if value is None else value for value in values) or "Everyone"


def menu_note(offered: int, total: int) -> str:
    return f" The menu has {offered:,} of {total:,} groups. The rest have too few people, or are of less concern."


def _rate(check: str) -> str:
    return PARITY_CHECKS[check].rates[0].words
