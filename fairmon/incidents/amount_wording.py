"""The words for incidents that are about amounts, in the amount's own units. wording.py makes sentences of them."""

from fairmon.auditing.amount_words import (
    calibration_harm,
    error_harm,
    gap_harm,
    predicted_averages,
    told_apart,
    true_against_predicted,
)
from fairmon.config import Monitor
from fairmon.config.checks import AMOUNT_CHECKS
from fairmon.config.terms import amount, is_one_way
from fairmon.incidents.incident import Incident


def is_about_amounts(check: str, monitor: Monitor) -> bool:
    """The checks on a threshold's decisions are about rates, as they are for any model."""
    return check in AMOUNT_CHECKS or (monitor.is_regression and check == "calibration")


def harm(check: str, who: str, monitor: Monitor, direction: str | None, than: str, *, past: bool) -> str:
    """Without `direction`, it tells nothing that was measured."""
    if check == "mean_gap":
        return gap_harm(monitor, who, than, past=past)
    if check == "error_ratio":
        return error_harm(who, than, past=past)
    return calibration_harm(monitor, who, direction, past=past)


def score_range(incident: Incident) -> str:
    """Such as ", mostly at predictions above 52,000", or nothing where all scores share in the gap."""
    low, high = incident.score_low, incident.score_high
    if low is not None and high is not None:
        return f", mostly at predictions from {amount(low, high - low)} to {amount(high, high - low)}"
    if low is not None:
        return f", mostly at predictions above {amount(low)}"
    return "" if high is None else f", mostly at predictions up to {amount(high)}"


def means(incident: Incident, monitor: Monitor, reference: str) -> str:
    """The two amounts behind a gap, where they show it."""
    own, theirs = incident.group_rate, incident.compared_rate
    if own is None or theirs is None or incident.observed is None:
        return ""
    past = bool(incident.resolved_window)
    if incident.kind == "scores":
        said = true_against_predicted(monitor, own, theirs, past=past)
        return said if is_one_way(incident.observed, own, theirs) else ""
    errors = f"the error of a prediction {'averaged' if past else 'averages'}"
    what = errors if incident.is_ratio else predicted_averages(monitor, past=past)
    first, second = told_apart(own, theirs)
    return f"{what} {first}, against {second} for {reference}"


def measure(incident: Incident, *, interval: bool) -> str:
    """Such as "gap is 0.42 standard deviations"."""
    values = [value or 0.0 for value in (incident.observed, incident.observed_low, incident.observed_high)]
    name, unit = ("ratio of mean absolute errors", "") if incident.is_ratio else ("gap", " standard deviations")
    shown, tolerance = [f"{value:.2f}" for value in values], f"{incident.tolerance:.3g}"
    if incident.kind == "scores":
        name, unit, shown, tolerance = "gap (ECCE)", "", list(map(amount, values)), amount(incident.tolerance or 0)
    observed, low, high = (text.replace("inf", "infinity") for text in shown)
    limits = f"99% interval {low} to {high}; " if interval else ""
    return f"{name} {'was' if incident.resolved_window else 'is'} {observed}{unit} ({limits}tolerance {tolerance})"
