"""Make a candidate, or judge one again. Nothing here touches the store, so all of it runs without its lock."""

import json
import logging
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

import numpy as np

from fairmon.auditing.verdicts.ranking import worst_first
from fairmon.config import Monitor, Project
from fairmon.config.clock import show_window
from fairmon.errors import InputError
from fairmon.ingest.sample import Sample
from fairmon.metrics.groups import GroupKey, group_name
from fairmon.monitor.broken_inputs import BrokenInput, during, find_broken_inputs
from fairmon.registry.layout import MODEL_FILE, version_folder
from fairmon.registry.records import CANDIDATE, FAILED, REJECTED, ModelRecord
from fairmon.registry.retraining.comparison import ScoreComparison, audit_scores, grouped_rows
from fairmon.registry.retraining.fitting import FEWEST_OF_EACH_CLASS, Fitter, has_both_classes, scores_on
from fairmon.registry.retraining.gate import judge_candidate
from fairmon.registry.retraining.healthy import end_of_healthy_period
from fairmon.registry.retraining.paired import ErrorRange, find_error_range
from fairmon.registry.retraining.revealing import newly_revealing
from fairmon.registry.retraining.rows import (
    before,
    column,
    decision_rule,
    has_label,
    of_versions,
    since,
    split_by_person,
    time_cut,
    to_hold_out,
)
from fairmon.registry.retraining.schedule import TrainingRequest
from fairmon.registry.retraining.score_jumps import ScoreJump, as_broken_inputs, find_score_jumps
from fairmon.registry.retraining.weights import recency_weights
from fairmon.registry.serving import DecisionRule, ServedModel
from fairmon.text import listing

logger = logging.getLogger("fairmon")


class TooFewRows(Exception):
    """The rows allow no model so far. The message says what is lacking."""


class InputsBroken(Exception):
    """A model would learn the fault, and be judged against scores that have it. The message may go into an alert."""

    def __init__(self, broken: Sequence[BrokenInput], monitor: Monitor) -> None:
        self.names = [found.name for found in broken]
        advice = (
            "Repair it, or take it out of retrain.features. If the change is meant, "
            "use `fairmon retrain --accept-input`"
            if any(found.is_ongoing for found in broken)
            else "It has recovered, and retraining waits for sound rows"
        )
        faults = ", and ".join(f"{b.describe()} since {show_window(b.first_window, monitor)}" for b in broken)
        super().__init__(f"Retraining is on hold: {faults}. A new model would learn that fault. {advice}.")


@dataclass(frozen=True)
class JudgedModel:
    model: ModelRecord
    checks: list[ModelRecord]  # rows of the table `model_checks`


def make_candidate(project: Project, name: str, request: TrainingRequest, rows: Sample, number: int) -> JudgedModel:
    """`rows` may start with an earlier model version's, which serve only to compare with."""
    monitor, onset = project.monitor(name), request.onset
    assert monitor.retrain
    rows, findings = _without_broken_inputs(
        rows, monitor, request.model_version, onset, request.accepted_inputs, monitor.retrain.min_rows
    )
    own = rows[of_versions(rows, request.training_versions(monitor))]
    cut = _first_time_to_judge(own, request)
    held_out_share = to_hold_out(own, cut)
    training, later = split_by_person(own, before(own, cut), held_out_share, "gate")
    if not has_both_classes(training):
        raise TooFewRows(f"{FEWEST_OF_EACH_CLASS} training rows of each label")
    if not has_label(later).any():
        raise TooFewRows("later rows of other people to judge a model on")
    recent = training[since(training, onset)]
    if empty := [name for name in monitor.retrain.features if recent.features[name].isna().all()]:
        raise InputError(
            f"retrain.features: the stored rows have no recent value for {listing(empty)}. "
            "A feature that was just added is loaded by the next `fairmon run`."
        )
    rule = decision_rule(own[before(own, cut)], monitor)
    fitter = Fitter(monitor, project.folder, onset, rule, number)
    intervention, tried = fitter.pick(training)
    logger.info("Fitting %s on %s rows.", intervention, f"{len(training):,}")
    fitted = fitter.fit(intervention, training)
    folder = version_folder(project.store, name, number)
    # A folder of this number can only be left over from a retraining that was cut short.
    shutil.rmtree(folder, ignore_errors=True)
    fitted.save(folder)
    # Whoever serves the model may be another user of the group.
    for path in (folder.parents[1], folder.parent, folder, *folder.iterdir()):
        path.chmod(0o750 if path.is_dir() else 0o640)

    attributes, group_values = target = request.target or _least_calibrated(recent, monitor, rule)
    inside = recent.in_group(*target)
    weights = recency_weights(recent, onset)[inside]
    error_range = find_error_range(column(recent, "label")[inside], column(recent, "score")[inside], weights)
    revealing = newly_revealing(rows, monitor.retrain.features, monitor, end_of_healthy_period(rows, target, onset))
    model = {
        "version": number,
        "intervention": intervention,
        "base_model": monitor.retrain.base_model,
        "group_data": fitter.group_data(intervention, fitted, tried),
        "features": fitted.features,
        "artifact": (folder / MODEL_FILE).relative_to(project.store).as_posix(),
        "model_version": request.model_version,
        "incident_id": request.incident_id,
        "attributes": attributes,
        "group_values": group_values,
        "onset_window": onset,
        "held_out_share": held_out_share,
        "accepted_inputs": list(request.accepted_inputs),
        "n_trained": len(training),
        "trained_from": training.logged["time"].min(),
        "trained_until": own.logged["time"][before(own, cut) & has_label(own)].max(),
        "n_looks": 0,
        "card": json.dumps({"tried": tried, "revealing": revealing} | findings),
        "trial": asdict(error_range) | {"first_window": later.logged["window_start"].min()},
    }
    return _judge(project, name, model, later, rows)


def judge_again(project: Project, name: str, model: ModelRecord, rows: Sample, growth: float) -> JudgedModel:
    """`rows` go back to the training rows, to know their people and the healthy period."""
    rows, findings = _without_broken_inputs(
        rows, project.monitor(name), model["model_version"], model["onset_window"], model["accepted_inputs"], 0
    )
    model = model | {"card": json.dumps(json.loads(model["card"]) | {"scores_jumped": findings["scores_jumped"]})}
    was_offered = np.asarray(rows.logged["time"] <= model["trained_until"])
    _, later = split_by_person(rows, was_offered, model["held_out_share"], "gate")
    return _judge(project, name, model, later[since(later, model["trial"]["first_window"])], rows, growth)


def _judge(
    project: Project, name: str, model: ModelRecord, later: Sample, rows: Sample, growth: float = 1
) -> JudgedModel:
    """Judge the saved files, and not the model in memory, so that what passes is what will serve."""
    monitor, trial = project.monitor(name), model["trial"]
    assert monitor.retrain
    served = ServedModel.load(version_folder(project.store, name, model["version"]))
    later = later[of_versions(later, [model["model_version"]])]
    if not has_label(later).any():
        raise TooFewRows("later rows to judge a model on")
    target = (model["attributes"], model["group_values"])
    comparison = ScoreComparison(later, scores_on(served, later, monitor), monitor, served.rule, target)
    healthy_until = end_of_healthy_period(rows, target, model["onset_window"])
    healthy = rows[~since(rows, min(healthy_until, trial["first_window"]))]
    has_healthy_period = has_both_classes(healthy[has_label(healthy)])
    error_range = ErrorRange(trial["low"], trial["high"], trial["sign"])
    result = judge_candidate(comparison, error_range, growth, healthy if has_healthy_period else None)
    judged = {
        "status": REJECTED if result.gate == FAILED else CANDIDATE,
        "gate": result.gate,
        "reason": result.reason,
        "n_looks": model["n_looks"] + 1,
        "card": json.dumps(json.loads(model["card"]) | result.card),
    }
    return JudgedModel(model | judged | result.figures, [{"version": model["version"]} | row for row in result.checks])


def _without_broken_inputs(
    rows: Sample, monitor: Monitor, model_version: str, onset: datetime, accepted: Sequence[str], fewest_labels: int
) -> tuple[Sample, dict[str, Any]]:
    """The rows outside any break that is over, and entries for the card. A break that goes on stops everything."""
    assert monitor.retrain
    # A calibrator's inputs are those of the model whose scores it takes.
    is_calibrator = monitor.retrain.base_model == "scores"
    names = monitor.feature_names if is_calibrator else monitor.retrain.features
    found = find_broken_inputs(rows, names, monitor, onset)
    # A calibrator's one feature may be the uncalibrated score, which is no cause of its own move.
    suspects = [name for name in names if not (is_calibrator and name in monitor.retrain.features)]
    jumps = find_score_jumps(rows[of_versions(rows, [model_version]) & ~during(rows, found)], suspects, monitor)
    found += as_broken_inputs(jumps)
    broken = [each for each in found if each.name not in accepted]
    sound = rows[~during(rows, broken)] if broken else rows
    has_too_few = (has_label(sound) & since(sound, onset)).sum() < fewest_labels
    if any(each.is_ongoing or has_too_few for each in broken):
        raise InputsBroken(broken, monitor)
    notes = [
        f"A person accepted that {each.describe()}."
        if each.name in accepted
        else f"The windows from {show_window(each.first_window, monitor)} to {show_window(each.last_window, monitor)} "
        f"were left out, since in them {each.describe()}."
        for each in found
    ]
    unexplained = [] if found else [_jump_note(jump, monitor) for jump in jumps[:1]]
    return sound, {"notes": notes + unexplained, "scores_jumped": bool(unexplained)}


def _jump_note(jump: ScoreJump, monitor: Monitor) -> str:
    return (
        f"The logged scores of {group_name(*jump.group)} moved in {show_window(jump.first_window, monitor)} while its "
        "outcomes did not, so look for a broken input or a release."
    )


def _first_time_to_judge(rows: Sample, request: TrainingRequest) -> datetime:
    """Rows that a model which no longer serves has scored can train a candidate, but cannot judge it."""
    labelled = rows[has_label(rows)]
    is_current = of_versions(labelled, [request.model_version])
    if request.judge_after is not None:
        is_current &= np.asarray(labelled.logged["window_start"] > request.judge_after)
    cut = time_cut(labelled, request.onset)
    if cut is None or not (is_current & ~before(labelled, cut)).any():
        raise TooFewRows("later rows to judge a model on")
    first_current: datetime = labelled.logged["time"][is_current].min()
    return max(cut, first_current)


def _least_calibrated(rows: Sample, monitor: Monitor, rule: DecisionRule) -> GroupKey:
    _, judgement = audit_scores(grouped_rows(rows, monitor), column(rows, "score"), monitor, rule)
    verdicts = judgement.checks["calibration"]
    return judgement.groups.keys[int(verdicts.group[worst_first(judgement.groups, verdicts)[0]])]
