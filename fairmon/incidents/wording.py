"""Incidents in plain words."""

import re
from collections.abc import Callable, Sequence

from fairmon.auditing.group_words import peers, people
from fairmon.config import Monitor
from fairmon.config.checks import CONDITIONAL_CHECKS, PARITY_CHECKS
from fairmon.config.class_monitors import model_of, monitor_of_class
from fairmon.config.clock import show_window
from fairmon.config.probabilities import is_among
from fairmon.config.terms import RateWords, amount, is_one_way, percent
from fairmon.config.watch import GROUP_VANISHED, LABELS_STOPPED, LOGS_STOPPED
from fairmon.incidents import amount_wording
from fairmon.incidents.amount_wording import is_about_amounts
from fairmon.incidents.incident import (
    CONFIRMED,
    KIND_ORDER,
    MERGED,
    MODEL_REPLACED,
    MOVED_AGAIN,
    NO_LONGER_WATCHED,
    NOT_CONFIRMED,
    OUT_OF_REACH,
    SUPERSEDED,
    UNPROVEN,
    VERSION_STOPPED,
    Incident,
)
from fairmon.incidents.own_words import OWN_WORDS
from fairmon.metrics.segments import split_key
from fairmon.text import capitalized, joined, listing

_MOST_PARTS, _MOST_COLUMNS = 5, 20
_SILENCES = {
    LOGS_STOPPED: "few or no new rows, so nothing is watched",
    LABELS_STOPPED: "rows without their labels, so the checks that need labels are blind",
    GROUP_VANISHED: "few or no usable rows of this group, while the log goes on",
}
_SILENCE_STEPS = {
    LOGS_STOPPED: (
        "Check the job that writes the predictions, and that its files still match `predictions`. "
        "If such a pause is normal, set watch.logs_stopped to a longer time."
    ),
    LABELS_STOPPED: (
        "Check the job that delivers the labels, and that their ids match the predictions'. "
        "If labels take this long, set label_delay to the time that they take. "
        "If fewer rows are meant to get one now, set min_labelled_share."
    ),
    GROUP_VANISHED: (
        "Check whether its rows are filtered out upstream, rejected, or logged under another value. "
        "If the group is gone for good, accept the incident."
    ),
}
_AWAITED = {
    "new version": "the model version has changed, and its rows do not yet show whether the gap is gone",
    "no rows": "the group, or the peer that it fell behind, has had no rows lately",
    "lost rows": "more rows have lately been rejected than max_rejected_share allows",
    "held rows": "the latest rows have failed a critical expectation of the suite",
    "no labels": "the group's recent rows have no complete labels",
}
_ENDINGS = {
    VERSION_STOPPED: "This is no all-clear: that model version stopped serving.",
    SUPERSEDED: "This is no all-clear: the gap has turned the other way, which is a new incident.",
    OUT_OF_REACH: "This is no all-clear: at the peers' rate now, no gap could exceed the tolerance.",
    MERGED: "This is no all-clear: the same gap goes on under another incident.",
    MODEL_REPLACED: "This is no all-clear: a model with other scores took over, so the old baseline says nothing.",
    MOVED_AGAIN: "This is no all-clear: the accepted shift that it departed from has itself changed.",
    CONFIRMED: "This is no all-clear: complete labels confirmed it, and an incident of calibration took over.",
    UNPROVEN: "This is no all-clear: the labels are in, and they neither prove the gap nor rule it out.",
    NO_LONGER_WATCHED: "This is no all-clear: the settings no longer watch for it.",
}


def describe(incident: Incident, monitor: Monitor, *, figures: bool = True) -> str:
    """Who, since when, which way and by how much. Without `figures`, nothing that was measured on the group."""
    name = f"{incident.check_name}{for_whom(incident)}{under_versions(incident)}"
    return f"{name}. {finding(incident, monitor_of_class(monitor, incident.class_name), figures=figures)}"


def of_what(incident: Incident) -> str:
    """Its column or class, to follow the check's name."""
    if incident.column_name:
        return f" of {incident.column_name}"
    return f" of class {incident.class_name}" if incident.class_name else ""


def about(incident: Incident) -> str:
    return f"{incident.check_name}{of_what(incident)} for {incident.group}"


def other_parts(incident: Incident, others: Sequence[Incident], monitor: Monitor) -> list[str]:
    """The sentences on the other parts of its fault, if it has any. They have no figure."""
    sides = [i for i in others if i.watch == incident.watch and i.class_name != incident.class_name]
    names = [class_words(i.class_name) + ("" if i.group == incident.group else f" ({i.group})") for i in sides]
    sentences = [f"The same fault shows in {joined(names, _MOST_PARTS)}."] if sides else []
    rest = sorted((i for i in others if i not in sides), key=lambda i: (KIND_ORDER[i.kind], i.opened_window))
    suites = [harm(i, monitor, figures=False) + _if_ended(i) for i in rest if i.kind == "suite"]
    if data := [*_changed_inputs(rest), *suites]:
        start = "From the same time" if incident.is_of_data else "The likely cause is in the data"
        sentences.append(f"{start}: {listing(data, _MOST_PARTS, str, '; ')}.")
    # Classes are left out, or one check's could crowd out the other checks.
    effects = (i for i in rest if not i.is_of_data and i.resolution != CONFIRMED)
    if found := dict.fromkeys(f"{i.check_name} for {i.group}{_if_ended(i)}" for i in effects):
        sentences.append(f"Likely from the same fault: {listing(found, _MOST_PARTS, str, '; ')}.")
    if not incident.resolved_window and any(i.resolution == CONFIRMED for i in rest):
        sentences.append("Complete labels have confirmed the early warning.")
    return sentences


def _changed_inputs(parts: Sequence[Incident]) -> list[str]:
    """One upstream change can break many columns, and the one that matters may be any of them."""
    columns: dict[str, set[str]] = {}
    for part in (part for part in parts if part.kind == "input"):
        who = peers(part.attributes, part.group_values) + _if_ended(part)
        columns.setdefault(who, set()).add(str(part.column_name))
    return [f"{joined(sorted(names), _MOST_COLUMNS)} changed for {who}" for who, names in columns.items()]


def _if_ended(incident: Incident) -> str:
    return f" ({incident.resolution})" if incident.resolved_window else ""


def all_clear(incident: Incident) -> str:
    if incident.resolution == NOT_CONFIRMED:
        return "The labels have since come in, and show no such gap."
    return f"It has since {incident.resolution}."


def class_words(name: str | None) -> str:
    """Of a multiclass monitor."""
    return f"class {name}" if name else "all classes together"


def for_whom(incident: Incident) -> str:
    """Such as " for race=C", to follow the check's name. A feed that has stopped has only its segment, if any."""
    if incident.check_name in (LOGS_STOPPED, LABELS_STOPPED):
        return f" in {incident.segment}" if incident.segment else ""
    return f"{of_what(incident)} for {incident.group}"


def finding(incident: Incident, monitor: Monitor, *, figures: bool = True) -> str:
    """The description without the check and the model versions."""
    if incident.kind == "silence":
        return " ".join([f"{period(incident, monitor)}: {_SILENCES[incident.check_name]}.", *caveats(incident)])
    figures = figures and incident.observed is not None
    what = harm(incident, monitor, figures=figures)
    if own := OWN_WORDS.get(incident.kind):
        details = own.details(incident, monitor, figures=figures, interval=True)
        return " ".join(filter(None, [f"{period(incident, monitor)}, {what}.", details, *caveats(incident)]))
    if not figures:
        what += ", beyond the tolerance"
    elif incident.kind == "scores" and monitor.is_regression:
        what += amount_wording.score_range(incident)
    elif incident.kind == "scores" and not monitor.raw_score and (incident.score_low, incident.score_high) != (0, 1):
        what += f", mostly at scores from {incident.score_low:g} to {incident.score_high:g}"
    sentences = [f"{period(incident, monitor)}, {what}."]
    if figures:
        sentences.append(size(incident, monitor))
    if incident.kind == "shift":
        sentences.append("This uses no labels, so it cannot tell whether the scores are still right.")
    if is_among(monitor.estimated, incident.attributes):
        sentences.append("The group is estimated from probabilities.")
    return " ".join([*sentences, *caveats(incident)])


def period(incident: Incident, monitor: Monitor) -> str:
    onset = show_window(incident.onset_window, monitor)
    if incident.resolved_window:
        return f"From about {onset} until {show_window(incident.resolved_window, monitor)}"
    return f"Since about {onset}"


def harm(incident: Incident, monitor: Monitor, *, figures: bool = True, past: bool = False) -> str:
    """Such as "women are approved less often than men". It is in the past tense once the incident has ended."""
    who, terms = people(incident.attributes, incident.group_values), monitor.terms
    past = past or bool(incident.resolved_window)
    if incident.kind == "silence":
        return incident.check_name.replace("_", " ") + for_whom(incident)
    if own := OWN_WORDS.get(incident.kind):
        return own.harm(incident, monitor, figures=figures, past=past)
    if incident.kind != "shift" and not figures:
        return harm_of_check(incident.check_name, who, monitor, past=past)
    if is_about_amounts(incident.check_name, monitor):
        than = _reference(incident, monitor, people)
        return amount_wording.harm(incident.check_name, who, monitor, incident.direction, than, past=past)
    if incident.kind == "scores":
        return terms.score_harm(who, incident.direction, past=past)
    if incident.kind == "shift" and not (figures and incident.metric == "selection_rate"):
        moved = ("risen" if incident.direction == "above" else "fallen") if figures else "changed"
        what = "scores" if figures else "predictions"
        return f"{what} {'had' if past else 'have'} {moved} for {peers(incident.attributes, incident.group_values)}"
    rate, is_turned = _rate(incident, monitor)
    than = "before" if incident.kind == "shift" else _reference(incident, monitor, people)
    more = (incident.direction == "above") != is_turned
    than += _alike(incident.check_name, monitor)
    return f"{(rate.in_the_past if past else rate).clause(who)} {'more' if more else 'less'} often than {than}"


def title(incident: Incident, monitor: Monitor, *, figures: bool, past: bool = False) -> str:
    """The harm as a sentence of its own. A column's name keeps its letter case."""
    said = harm(incident, monitor, figures=figures, past=past)
    return said if incident.kind == "input" else capitalized(said)


def harm_of_check(name: str, who: str, monitor: Monitor, *, past: bool = False) -> str:
    """What any failure of this check means. It tells nothing that was measured."""
    if is_about_amounts(name, monitor):
        return amount_wording.harm(name, who, monitor, None, "others", past=past)
    if (check := PARITY_CHECKS.get(name)) is None:
        return monitor.terms.score_harm(who, None, past=past)
    if len(check.metrics) > 1:
        return f"wrong decisions {'worked' if past else 'work'} against {who}"
    favorable = monitor.favorable_decision
    rate, is_turned = monitor.terms.plainest_rate(check.metrics[0], complemented=check.complemented(favorable))
    more = "more" if check.high_is_harm(favorable) != is_turned else "less"
    return f"{(rate.in_the_past if past else rate).clause(who)} {more} often than others{_alike(name, monitor)}"


def _alike(check: str, monitor: Monitor) -> str:
    return (
        f" who are alike in {joined(monitor.controls, 3)}" if check in CONDITIONAL_CHECKS and monitor.controls else ""
    )


def size(incident: Incident, monitor: Monitor, *, interval: bool = True) -> str:
    """How large the gap is. Without `interval`, the two rates stand alone, where there are any."""
    if own := OWN_WORDS.get(incident.kind):
        return own.details(incident, monitor, figures=True, interval=interval)
    if is_about_amounts(incident.check_name, monitor):
        rates = amount_wording.means(incident, monitor, _reference(incident, monitor, peers))
        measure = amount_wording.measure(incident, interval=interval)
    else:
        rates, measure = _rates(incident, monitor), _measure(incident, interval=interval)
    figures = f"the {measure}" if not rates else f"{rates}. The {measure}" if interval else rates
    if incident.resolved_window:
        return f"On average, until it began to fade, {figures}."
    is_fading = incident.is_within_tolerance and not incident.awaiting_evidence
    fading = " It stays open until there is enough evidence that it is over." if is_fading else ""
    return f"Lately, {figures}.{fading}"


def caveats(incident: Incident) -> list[str]:
    """The sentence that says that it is awaiting evidence, or that its end is no all-clear, if either is so."""
    if incident.awaiting_evidence:
        return [f"It is awaiting evidence: {_AWAITED[incident.awaiting_evidence]}."]
    return [_ENDINGS[incident.resolution]] if incident.resolution in _ENDINGS else []


def under_versions(incident: Incident) -> str:
    """Such as " under model 2.0", to follow the group's name. It is empty where the log has no versions."""
    versions = [version for version in incident.model_versions if version]
    if not versions:
        return ""
    return f" under model{'s' if len(versions) > 1 else ''} {listing(versions, 4, str)}"


def next_step(incident: Incident, monitor: Monitor, others: Sequence[Incident] = ()) -> str:
    """`others` are the other parts of its fault."""
    inputs = [part for part in others if part.kind == "input"]
    if inputs and not incident.is_of_data and all(part.is_all_clear for part in inputs):
        return (
            "The input has recovered, so this should end as newer rows are judged. Meanwhile, review the decisions "
            f"that were made while it was broken. If this goes on: {next_step(incident, monitor)}"
        )
    onset = show_window(incident.onset_window, monitor)
    if incident.kind == "silence":
        return _SILENCE_STEPS[incident.check_name]
    if own := OWN_WORDS.get(incident.kind):
        return own.next_step(incident, monitor)
    if incident.kind == "shift":
        return (
            f"Look for a change in the group's inputs, or in who applies, around {onset}. "
            "If the change is expected, accept the incident. Only labels can show whether the model is still right."
        )
    if incident.metric == "treatment_rate":
        return (
            f"Look for a change around {onset} in how selected people are reached or enrolled, or in how "
            f"{monitor.treated!r} is recorded. If the gap is known and justified, accept the incident with the reason."
        )
    if monitor.is_regression:
        return (
            f"Look for a change in the model, or in the group's inputs or true amounts, around {onset}, "
            "with `fairmon explain`. If the gap is known and justified, accept the incident."
        )
    if model_of(monitor).is_multiclass:
        return (
            f"Look for a change in the model, or in the group's inputs or labels, around {onset}, with `fairmon "
            "explain`. The confusion table of `fairmon report` shows where its rows go. If the gap is known and "
            "justified, accept the incident."
        )
    how = ", with `fairmon explain`" if not monitor.estimated else ""
    if is_among(monitor.estimated, incident.attributes):
        how = ". Check too whether the group probabilities were made in a new way from then on"
    if incident.kind == "parity":
        return (
            f"Look for a change in the model, the threshold or the group's inputs around {onset}{how}. "
            "If the gap is known and justified, accept the incident with the reason."
        )
    cure = "see `fairmon models` for a retrained model" if monitor.retrain else "recalibrate or retrain the model"
    return f"Look for a change in the group's inputs or labels around {onset}{how}. If the data is right, {cure}."


def _rate(incident: Incident, monitor: Monitor) -> tuple[RateWords, bool]:
    """The rate as it reads best, and whether that is the opposite of the stored one."""
    check = PARITY_CHECKS.get(incident.check_name)
    complemented = check is not None and check.complemented(monitor.favorable_decision)
    return monitor.terms.plainest_rate(incident.metric or "selection_rate", complemented=complemented)


def _reference(incident: Incident, monitor: Monitor, say: Callable[[Sequence[str], Sequence[str | None]], str]) -> str:
    """Only its name is stored. It has the group's attributes."""
    attributes, _ = split_key(incident.attributes, incident.group_values).own
    pattern = ", ".join(f"{re.escape(attribute)}=(.*)" for attribute in attributes)
    found = re.fullmatch(pattern, incident.reference or "", re.DOTALL)
    return say(attributes, found.groups()) if found else "others"


def _rates(incident: Incident, monitor: Monitor) -> str:
    own, theirs, terms = incident.group_rate, incident.compared_rate, monitor.terms
    if own is None or theirs is None or incident.observed is None:
        return ""
    if incident.kind == "scores":
        said = f"{percent(own)} {terms.had(1)}, against {percent(theirs)} {terms.expected}"
        return said if is_one_way(incident.observed, own, theirs) else ""
    if incident.metric == "score_distribution":
        edge = amount(incident.score_low or 0) if monitor.is_regression else f"{incident.score_low or 0:g}"
        return f"{percent(own)} scored above {edge}, against {percent(theirs)} before"
    rate, is_turned = _rate(incident, monitor)
    own, theirs = (1 - own, 1 - theirs) if is_turned else (own, theirs)
    clause = (rate.in_the_past if incident.resolved_window else rate).clause(
        people(incident.attributes, incident.group_values)
    )
    against = "before" if incident.kind == "shift" else f"for {_reference(incident, monitor, peers)}"
    return f"{clause} {percent(own)} of the time, against {percent(theirs)} {against}"


def _measure(incident: Incident, *, interval: bool) -> str:
    """Such as "gap is 24.0 points"."""
    name, scale, decimals, unit = "change" if incident.kind == "shift" else "gap", 100, 1, " points"
    if incident.kind == "scores":
        name, scale, decimals, unit = "gap (ECCE)", 1, 3 if (incident.tolerance or 1) >= 0.01 else 4, ""
    elif incident.is_ratio:
        decision = PARITY_CHECKS[incident.check_name].decision
        name, scale, decimals, unit = f"ratio of {decision} decisions" if decision else "ratio", 1, 3, ""
    elif incident.metric == "mean_score":
        name, scale, decimals, unit = "change in the mean score", 1, 2, " standard deviations"
    values = (incident.observed, incident.observed_low, incident.observed_high)
    observed, low, high = (f"{scale * (value or 0):.{decimals}f}".replace("inf", "infinity") for value in values)
    limits = f"99% interval {low} to {high}; " if interval else ""
    verb = "was" if incident.resolved_window else "is"
    return f"{name} {verb} {observed}{unit} ({limits}tolerance {scale * (incident.tolerance or 0):.3g})"
