"""Make a candidate, or judge one again. Nothing here touches the store, so all of it runs without its lock."""

import json
import logging
import shutil
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np

from fairmon.auditing.verdicts.ranking import worst_first
from fairmon.config import Monitor, Project
from fairmon.config.class_monitors import ClassMonitor, model_of, monitor_of_class
from fairmon.errors import InputError
from fairmon.ingest.sample import Sample
from fairmon.metrics.groups import GroupKey
from fairmon.monitor.samples import against_rest
from fairmon.registry.layout import MODEL_FILE, version_folder
from fairmon.registry.records import CANDIDATE, FAILED, REJECTED, Attempt, FittedModel, GateTrial, StoredModel
from fairmon.registry.retraining.alternative import find_alternative
from fairmon.registry.retraining.amounts import AmountComparison
from fairmon.registry.retraining.classes import ClassComparison, least_calibrated_class
from fairmon.registry.retraining.comparison import ScoreComparison, audit_scores, grouped_rows
from fairmon.registry.retraining.fitting import (
    FEWEST_OF_EACH_CLASS,
    Fitter,
    MeanFitter,
    NewModel,
    has_both_classes,
    scores_on,
)
from fairmon.registry.retraining.gate import judge_candidate
from fairmon.registry.retraining.healthy import end_of_healthy_period
from fairmon.registry.retraining.paired import ErrorRange, find_error_range
from fairmon.registry.retraining.parity_gate import judge_alternative
from fairmon.registry.retraining.revealing import newly_revealing
from fairmon.registry.retraining.rows import (
    StoredHistory,
    TooFewRows,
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
from fairmon.registry.retraining.soundness.screening import screen
from fairmon.registry.retraining.weights import recency_weights
from fairmon.registry.serving import DecisionRule, ServedModel
from fairmon.text import listing

logger = logging.getLogger("fairmon")


@dataclass(frozen=True)
class JudgedModel:
    model: StoredModel
    checks: list[dict[str, Any]]  # rows of the table `model_checks`, without the model's number


def make_candidate(
    project: Project, name: str, request: TrainingRequest, attempt: Attempt, history: StoredHistory, number: int
) -> JudgedModel:
    configured, onset = project.monitor(name), request.onset
    monitor = monitor_of_class(configured, request.class_name or _class_to_improve(history.rows, configured, request))
    history = _of_class(history, monitor)
    assert monitor.retrain
    sound = screen(history, monitor, request.model_version, onset, request.accepted_inputs, monitor.retrain.min_rows)
    rows = sound.rows
    own = rows[of_versions(rows, request.training_versions(monitor))]
    cut = _first_time_to_judge(own, request)
    held_out_share = to_hold_out(own, cut)
    training, later = split_by_person(own, before(own, cut), held_out_share, "gate")
    if not has_both_classes(training):
        lacking = "with another amount than the commonest" if monitor.is_regression else "of each label"
        lacking = f"in the class {monitor.class_name}, and as many outside it" if monitor.class_name else lacking
        raise TooFewRows(f"{FEWEST_OF_EACH_CLASS} training rows {lacking}")
    if not has_label(later).any():
        raise TooFewRows("later rows of other people to judge a model on")
    recent = training[since(training, onset)]
    if configured.task != "binary" and not len(recent):
        raise TooFewRows("training rows since the drift began")
    if empty := [name for name in monitor.retrain.features if recent.features[name].isna().all()]:
        raise InputError(
            f"retrain.features: the stored rows have no recent value for {listing(empty)}. "
            "A feature that was just added is loaded by the next `fairmon run`."
        )
    rule = decision_rule(own[before(own, cut)], monitor)
    fitter = (Fitter if configured.task == "binary" else MeanFitter)(monitor, project.folder, onset, rule, number)
    if request.goal == "parity":
        new = find_alternative(fitter, training, request, own[since(own, onset) & before(own, cut)])
    else:
        new = _calibrated(fitter, training, request)
    folder = version_folder(project.store, name, number)
    # A folder of this number can only be left over from a retraining that was cut short.
    shutil.rmtree(folder, ignore_errors=True)
    new.served.save(folder)
    # Whoever serves the model may be another user of the group.
    for path in (folder.parents[1], folder.parent, folder, *folder.iterdir()):
        path.chmod(0o750 if path.is_dir() else 0o640)

    attributes, group_values = target = new.target
    inside = recent.in_group(*target)
    weights = recency_weights(recent, onset)[inside]
    labels, scores = (column(recent, key)[inside] for key in ("label", "score"))
    error_range = find_error_range(labels, scores, weights, largest=np.inf if monitor.is_regression else 1)
    revealing = newly_revealing(rows, monitor.retrain.features, monitor, end_of_healthy_period(rows, target, onset))
    notes = [*sound.notes, *new.card.get("notes", ())]
    card = new.card | {"revealing": revealing, "notes": notes, "scores_jumped": sound.scores_jumped}
    model = FittedModel(
        version=number,
        task=configured.task,
        class_name=monitor.class_name,
        intervention=new.intervention,
        base_model=monitor.retrain.base_model,
        group_data=new.group_data,
        features=new.served.features,
        artifact=(folder / MODEL_FILE).relative_to(project.store).as_posix(),
        created_at=attempt.started_at,
        settings=attempt.settings,
        model_version=request.model_version,
        incident_id=request.incident_id,
        attributes=attributes,
        group_values=group_values,
        onset_window=onset,
        held_out_share=held_out_share,
        accepted_inputs=list(request.accepted_inputs),
        n_since_onset=attempt.n_since_onset,
        n_trained=len(training),
        trained_from=training.logged["time"].min(),
        trained_until=own.logged["time"][before(own, cut) & has_label(own)].max(),
        card=json.dumps(card),
        trial=GateTrial(**asdict(error_range), first_window=later.logged["window_start"].min()),
    )
    return _judge(project, name, model, later, rows, look=1, growth=1)


def _class_to_improve(rows: Sample, monitor: Monitor, request: TrainingRequest) -> str | None:
    """Where no incident names one. The rows that will judge the model have no say."""
    if not monitor.is_multiclass:
        return None
    rows = rows[of_versions(rows, request.training_versions(monitor))]
    earlier = since(rows, request.onset) & before(rows, _first_time_to_judge(rows, request))
    return least_calibrated_class(rows[earlier], monitor, request.target)


def _of_class(history: StoredHistory, monitor: Monitor) -> StoredHistory:
    """From here on, a multiclass model's rows are those of the class to improve against the rest."""
    if not isinstance(monitor, ClassMonitor):
        return history
    if monitor.class_name is None:
        raise InputError("The class to improve is no longer one of the monitor's.")
    return StoredHistory(against_rest(history.rows, monitor.audited), against_rest(history.older, monitor.audited))


def _compared(served: ServedModel, rows: Sample, monitor: Monitor, target: GroupKey) -> ScoreComparison:
    if (served.task, served.classes) != (model_of(monitor).task, tuple(model_of(monitor).classes)):
        raise InputError("The monitor's task or classes have changed since this model was made.")
    scores = scores_on(served, rows, monitor)
    if isinstance(monitor, ClassMonitor):
        return ClassComparison.of(rows, scores, monitor, target)
    return (AmountComparison if monitor.is_regression else ScoreComparison)(rows, scores, monitor, served.rule, target)


def _calibrated(fitter: Fitter, training: Sample, request: TrainingRequest) -> NewModel:
    intervention, tried = fitter.pick(training)
    logger.info("Fitting %s on %s rows.", intervention, f"{len(training):,}")
    fitted = fitter.fit(intervention, training)
    target = request.target or _least_calibrated(training[since(training, request.onset)], fitter.monitor, fitter.rule)
    return NewModel(fitted, intervention, fitter.group_data(intervention, fitted, tried), target, {"tried": tried})


def judge_again(project: Project, name: str, model: StoredModel, history: StoredHistory) -> JudgedModel:
    """The rows go back to the training rows, to know their people and the healthy period."""
    assert model.onset_window
    monitor = monitor_of_class(project.monitor(name), model.class_name)
    sound = screen(
        _of_class(history, monitor), monitor, model.model_version, model.onset_window, model.accepted_inputs, 0
    )
    model = replace(model, card=json.dumps(json.loads(model.card) | {"scores_jumped": sound.scores_jumped}))
    was_offered = np.asarray(sound.rows.logged["time"] <= model.trained_until)
    _, later = split_by_person(sound.rows, was_offered, model.held_out_share, "gate")
    later, growth = later[since(later, model.trial.first_window)], model.trial.n_last / model.trial.n_first
    return _judge(project, name, model, later, sound.rows, look=model.n_looks + 1, growth=growth)


def _judge(
    project: Project, name: str, model: FittedModel, later: Sample, rows: Sample, *, look: int, growth: float
) -> JudgedModel:
    """Judge the saved files, and not the model in memory, so that what passes is what will serve."""
    monitor, trial = monitor_of_class(project.monitor(name), model.class_name), model.trial
    assert model.onset_window
    served = ServedModel.load(version_folder(project.store, name, model.version))
    later = later[of_versions(later, [model.model_version])]
    if not has_label(later).any():
        raise TooFewRows("later rows to judge a model on")
    comparison = _compared(served, later, monitor, model.target)
    healthy_until = end_of_healthy_period(rows, model.target, model.onset_window)
    healthy = rows[~since(rows, min(healthy_until, trial.first_window))]
    has_healthy_period = has_both_classes(healthy[has_label(healthy)])
    healthy_rows = healthy if has_healthy_period else None
    if model.goal == "parity":
        result = judge_alternative(comparison, growth, healthy_rows)
    else:
        result = judge_candidate(comparison, ErrorRange(trial.low, trial.high, trial.sign), growth, healthy_rows)
    verdict: dict[str, Any] = {
        "status": REJECTED if result.gate == FAILED else CANDIDATE,
        "gate": result.gate,
        "reason": result.reason,
        "n_looks": look,
        "card": json.dumps(json.loads(model.card) | result.card),
    }
    return JudgedModel(StoredModel(**vars(model) | vars(result.figures) | verdict), result.checks)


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
