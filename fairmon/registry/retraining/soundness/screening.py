"""The rows that a model may learn from. A fault that is over is left out, and one that goes on stops everything."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from shlex import join

from fairmon.config import Monitor
from fairmon.config.clock import show_window
from fairmon.ingest.sample import Sample
from fairmon.metrics.groups import group_name
from fairmon.monitor.broken_inputs import BrokenInput, during, find_broken_inputs
from fairmon.monitor.incident_rows import concatenated
from fairmon.registry.copies import copies_of_label
from fairmon.registry.retraining.rows import StoredHistory, column, has_label, of_versions, since
from fairmon.registry.retraining.soundness.labels import find_broken_labels
from fairmon.registry.retraining.soundness.moved_inputs import find_moved_inputs, scores_of_one_model
from fairmon.text import joined


class UnsoundInputs(Exception):
    """The message may go into an alert."""

    names: list[str]


class LabelCopied(UnsoundInputs):
    """A model would be perfect before the gate, and useless where the outcome is not known yet."""

    def __init__(self, names: list[str]) -> None:
        self.names = names
        super().__init__(
            f"Retraining is on hold: {joined(names, 3)} can tell the label almost exactly, which the logged scores "
            "cannot. A column that is filled in after the outcome does that: take it out of retrain.features. If it "
            f"is known at the time of a prediction, use `fairmon retrain --accept-input {join(names)}`."
        )


class InputsBroken(UnsoundInputs):
    """A model would learn the fault, and be judged against scores that have it."""

    def __init__(self, broken: Sequence[BrokenInput], monitor: Monitor) -> None:
        self.names = list(dict.fromkeys(found.name for found in broken))
        ongoing = [found for found in broken if found.is_ongoing]
        accept = f"use `fairmon retrain --accept-input {join(found.name for found in ongoing)}`"
        if not ongoing:
            advice = "It has recovered, and retraining waits for sound rows"
        elif ongoing[0].name == monitor.label:
            advice = f"Correct the labels. If they are right, and it is the scores that are wrong, {accept}"
        else:
            advice = f"Repair it, or take it out of retrain.features. If the change is real or meant, {accept}"
        faults = ", and ".join(
            f"{found.describe()} since {show_window(found.first_window, monitor)}" for found in ongoing or broken
        )
        super().__init__(f"Retraining is on hold: {faults}. A new model would learn that fault. {advice}.")


@dataclass(frozen=True)
class SoundRows:
    rows: Sample
    notes: list[str]  # for the card
    scores_jumped: bool  # the logged scores moved and the outcomes did not, and no input shows why


def screen(
    history: StoredHistory, monitor: Monitor, version: str, onset: datetime, accepted: Sequence[str], fewest_labels: int
) -> SoundRows:
    """`version` is the model version that serves. A person has vouched for the `accepted` inputs, or for the label."""
    rows, everything = history.rows, concatenated([history.older, history.rows])
    names = [name for name in _inputs(monitor) if name not in accepted]
    broken = find_broken_inputs(rows, names, monitor, onset)
    while not any(each.is_ongoing for each in broken):
        sound = everything[has_label(everything) & ~during(everything, broken)]
        found = _broken_labels(sound, monitor, onset) if len(sound) and monitor.label not in accepted else []
        if not (found := found or _moved_inputs(sound, names, monitor, version)):
            break
        # A group that left the log before the onset can never show a repair.
        broken += [replace(each, is_ongoing=each.is_ongoing and each.last_window >= onset) for each in found]
    broken = [each for each in broken if each.is_ongoing or during(rows, [each]).any()]
    rows = rows[~during(rows, broken)] if broken else rows
    has_too_few = (has_label(rows) & since(rows, onset)).sum() < fewest_labels
    if any(each.is_ongoing or has_too_few for each in broken):
        raise InputsBroken(broken, monitor)
    is_learnt_from = monitor.retrain and monitor.retrain.base_model != "scores" and names and not has_too_few
    if is_learnt_from and (copies := copies_of_label(rows[has_label(rows)], names, monitor)):
        raise LabelCopied(copies)
    notes = [f"A person accepted {name} as it is." for name in accepted]
    notes += [
        f"The windows from {show_window(each.first_window, monitor)} to {show_window(each.last_window, monitor)} "
        f"were left out, since in them {each.describe()}."
        for each in broken
    ]
    unexplained = [] if accepted else _score_moves(sound[of_versions(sound, [version])], monitor)
    return SoundRows(rows, notes + unexplained, scores_jumped=bool(unexplained))


def _broken_labels(rows: Sample, monitor: Monitor, onset: datetime) -> list[BrokenInput]:
    """True amounts also break as an input does: they change their unit, or get stuck."""
    name = str(monitor.label)
    as_input = replace(rows, features=rows.logged["label"].to_frame(name))
    broken = find_broken_inputs(as_input, [name], monitor, onset) if monitor.is_regression else []
    return broken or find_broken_labels(rows, monitor)


def _inputs(monitor: Monitor) -> Sequence[str]:
    """A calibrator's inputs are those of the model whose scores it takes."""
    assert monitor.retrain
    return monitor.feature_names if monitor.retrain.base_model == "scores" else monitor.retrain.features


def _moved_inputs(rows: Sample, names: Sequence[str], monitor: Monitor, version: str) -> list[BrokenInput]:
    assert monitor.retrain
    if monitor.retrain.base_model == "scores":
        # A calibrator's one feature is the uncalibrated score, which is no cause of its own move.
        names = [name for name in names if name not in monitor.retrain.features]
    if not names or not (is_own := of_versions(rows, [version])).any():
        return []
    return find_moved_inputs(rows, rows.features[list(names)], scores_of_one_model(rows, is_own, monitor), monitor)


def _score_moves(rows: Sample, monitor: Monitor) -> list[str]:
    return [
        f"The logged scores of {group_name(*moved.groups[0])} moved in {show_window(moved.first_window, monitor)} "
        "while its outcomes did not, so look for a broken input or a release."
        for moved in find_moved_inputs(rows, rows.logged[["score"]], column(rows, "score"), monitor)
    ]
