"""The words for incidents that are about amounts, in the amount's own units. wording.py makes sentences of them."""

from fairmon.config import Monitor
from fairmon.config.checks import AMOUNT_CHECKS
from fairmon.config.terms import amount, is_one_way
from fairmon.incidents.incident import Incident


def is_about_amounts(check: str, monitor: Monitor) -> bool:
    """The checks on a threshold's decisions are about rates, as they are for any model."""
    return check in AMOUNT_CHECKS or (monitor.is_regression and check == "calibration")


def harm(check: str, who: str, monitor: Monitor, direction: str | None, than: str, *, past: bool) -> str:
    """Such as "predicted amounts are too low for women". Without `direction`, it tells nothing that was measured."""
    are = "were" if past else "are"
    if check == "mean_gap":
        worse = "lower" if monitor.favorable_decision else "higher"
        return f"{who} {'got' if past else 'get'} {worse} amounts than {than}"
    if check == "error_ratio":
        return f"predictions {are} less accurate for {who} than for {than}"
    who = "everyone" if who == "people" else who
    if direction:
        return f"predicted amounts {are} too {'low' if direction == 'above' else 'high'} for {who}"
    return f"predicted amounts {'did' if past else 'do'} not match the true ones for {who}"


def score_range(incident: Incident) -> str:
    """Such as ", mostly at predictions above 52,000", or nothing where all scores share in the gap."""
    low, high = incident.score_low, incident.score_high
    if low is not None and high is not None:
        return f", mostly at predictions from {amount(low, high - low)} to {amount(high, high - low)}"
    if low is not None:
        return f", mostly at predictions above {amount(low)}"
    return "" if high is None else f", mostly at predictions up to {amount(high)}"


def means(incident: Incident, reference: str) -> str:
    """The two amounts behind a gap, where they show it."""
    own, theirs = incident.group_rate, incident.compared_rate
    if own is None or theirs is None or incident.observed is None:
        return ""
    first, second = (amount(value, abs(own - theirs)) for value in (own, theirs))
    averages = "averaged" if incident.resolved_window else "averages"
    if incident.kind == "scores":
        said = f"the true amount {averages} {first}, against {second} predicted"
        return said if is_one_way(incident.observed, own, theirs) else ""
    what = "error of a prediction" if incident.is_ratio else "predicted amount"
    return f"the {what} {averages} {first}, against {second} for {reference}"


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
