"""Incidents in plain words."""

from fairmon.config import Monitor
from fairmon.config.checks import PARITY_CHECKS
from fairmon.config.clock import show_window
from fairmon.config.watch import GROUP_VANISHED, LABELS_STOPPED, LOGS_STOPPED
from fairmon.incidents.incident import (
    MERGED,
    MODEL_REPLACED,
    MOVED_AGAIN,
    NO_LONGER_WATCHED,
    OUT_OF_REACH,
    SUPERSEDED,
    VERSION_STOPPED,
    Incident,
)
from fairmon.text import listing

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
    "no labels": "the group's recent rows have no complete labels",
}
_ENDINGS = {
    VERSION_STOPPED: "This is no all-clear: that model version stopped serving.",
    SUPERSEDED: "This is no all-clear: the gap has turned the other way, which is a new incident.",
    OUT_OF_REACH: "This is no all-clear: at the peers' rate now, no gap could exceed the tolerance.",
    MERGED: "This is no all-clear: the same gap goes on under another incident.",
    MODEL_REPLACED: "This is no all-clear: a model with other scores took over, so the old baseline says nothing.",
    MOVED_AGAIN: "This is no all-clear: the accepted shift that it departed from has itself changed.",
    NO_LONGER_WATCHED: "This is no all-clear: the settings no longer watch for it.",
}


def describe(incident: Incident, monitor: Monitor, *, figures: bool = True) -> str:
    """Who, since when, which way and by how much. Without `figures`, nothing that was measured on the group."""
    about = f"{incident.check_name}{for_whom(incident)}{under_versions(incident)}"
    return f"{about}. {finding(incident, monitor, figures=figures)}"


def for_whom(incident: Incident) -> str:
    """Such as " for race=C", to follow the check's name. It is empty where the log or its labels have stopped."""
    return "" if incident.check_name in (LOGS_STOPPED, LABELS_STOPPED) else f" for {incident.group}"


def finding(incident: Incident, monitor: Monitor, *, figures: bool = True) -> str:
    """The description without the check, the group and the model versions."""
    onset = show_window(incident.onset_window, monitor)
    start = f"Since about {onset}:"
    if incident.resolved_window:
        start = f"From about {onset} until {show_window(incident.resolved_window, monitor)}:"
    if incident.kind == "silence":
        return " ".join([f"{start} {_SILENCES[incident.check_name]}.", *caveats(incident)])
    in_words = {"scores": _scores, "parity": _parity, "shift": _shift}[incident.kind]
    what, size = in_words(incident, monitor, figures and incident.observed is not None)
    sentences = [f"{start} {what}."]
    if size:
        sentences.append(f"{'At its height' if incident.resolved_window else 'Lately'} {size}.")
        if incident.is_within_tolerance and not (incident.resolved_window or incident.awaiting_evidence):
            sentences.append("It stays open until there is enough evidence that it is over.")
    if incident.kind == "shift":
        sentences.append("This uses no labels, so it cannot reveal calibration drift.")
    return " ".join([*sentences, *caveats(incident)])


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


def next_step(incident: Incident, monitor: Monitor) -> str:
    onset = show_window(incident.onset_window, monitor)
    if incident.kind == "silence":
        return _SILENCE_STEPS[incident.check_name]
    if incident.kind == "shift":
        return (
            f"Look for a change in the group's inputs, or in who applies, around {onset}. "
            "If the change is expected, accept the incident. Only labels can show whether the model is still right."
        )
    if incident.kind == "parity":
        return (
            f"Look for a change in the model, the threshold or the group's inputs around {onset}, "
            "with `fairmon explain`. "
            "If the gap is known and justified, accept the incident with the reason."
        )
    cure = "see `fairmon models` for a retrained model" if monitor.retrain else "recalibrate or retrain the model"
    return (
        f"Look for a change in the group's inputs or labels around {onset}, with `fairmon explain`. "
        f"If the data is right, {cure}."
    )


def _size(incident: Incident, scale: float, decimals: int, unit: str = "") -> str:
    values = (incident.observed, incident.observed_low, incident.observed_high)
    observed, low, high = (f"{scale * (value or 0):.{decimals}f}".replace("inf", "infinity") for value in values)
    return f"{observed}{unit} (99% interval {low} to {high}; tolerance {scale * (incident.tolerance or 0):.3g})"


def _scores(incident: Incident, monitor: Monitor, figures: bool) -> tuple[str, str | None]:
    expected = "everyone's at the same score" if monitor.raw_score else "its scores"
    if not figures:
        return f"its outcomes depart from {expected} by more than the tolerance", None
    whole = (incident.score_low, incident.score_high) == (0, 1)
    scores = (
        ", across all scores" if whole else f", mostly at scores from {incident.score_low:g} to {incident.score_high:g}"
    )
    decimals = 3 if (incident.tolerance or 1) >= 0.01 else 4
    what = f"its outcomes run {incident.direction} {expected}{'' if monitor.raw_score else scores}"
    return what, f"the gap (ECCE) is {_size(incident, 1, decimals)}"


def _parity(incident: Incident, monitor: Monitor, figures: bool) -> tuple[str, str | None]:
    check = PARITY_CHECKS[incident.check_name]
    rate = next(rate for rate in check.rates if rate.metric == incident.metric)
    peer = incident.reference if figures else "a peer"
    what = f"its {rate.words} is {incident.direction} that of {peer}"
    if check.decision == "favourable":
        what = f"it gets the favourable decision less often than {peer}{rate.among if figures else ''}"
    elif check.decision == "unfavourable":
        what = f"it gets the unfavourable decision more often than {peer}"
    if not figures:
        return f"{what}, beyond the tolerance", None
    if check.is_ratio:
        return what, f"the ratio is {_size(incident, 1, 3)}"
    return what, f"the gap is {_size(incident, 100, 1, ' points')}"


def _shift(incident: Incident, monitor: Monitor, figures: bool) -> tuple[str, str | None]:
    if not figures:
        return "its predictions differ from those of its baseline by more than the tolerance", None
    moved = f"has {'risen' if incident.direction == 'above' else 'fallen'} from its baseline"
    if incident.metric == "mean_score":
        return f"its mean score {moved}", f"the change is {_size(incident, 1, 2, ' standard deviations')}"
    share = "selection rate" if incident.metric == "selection_rate" else f"share of scores above {incident.score_low:g}"
    return f"its {share} {moved}", f"the change is {_size(incident, 100, 1, ' points')}"
