"""When retraining has something to do. It reads a few totals, and imports no learning library.

Every wait is counted on the windows of the log, so that a replay of old logs behaves as the live run did.
"""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from math import ceil

from fairmon.config import Monitor
from fairmon.config.class_specs import checks_in_use
from fairmon.config.clock import show_window
from fairmon.config.methods import Goal
from fairmon.config.retrain import APPROVAL_CHECKS, Retrain, retrained_model
from fairmon.incidents.incident import SUPERSEDED, Incident, stored_incidents
from fairmon.metrics.groups import GroupKey
from fairmon.registry.mlflow_copy import copy_is_stale
from fairmon.registry.records import (
    CANDIDATE,
    FAIRMON,
    FOUND_NONE,
    HELD,
    PROMOTED,
    UNDECIDED,
    WAITING,
    StoredModel,
    stored_attempts,
    stored_models,
    switches,
)
from fairmon.store.held_windows import HELD_WINDOWS
from fairmon.store.private import Store

# While a candidate awaits rows or a person, another is made only from this many times its rows.
GROWTH_TO_REPLACE = 1.5
GROWTH_TO_LOOK_AGAIN = 1.1
_TURNS_OF_A_MISFIT = 2
_SHAPE_A_MODEL = ("features", "base_model", "train", "params", "group_data", "intervention")
_GOAL_OF: dict[str, Goal] = {"calibration": "calibration", **dict.fromkeys(APPROVAL_CHECKS, "parity")}
logger = logging.getLogger("fairmon")


@dataclass(frozen=True)
class TrainingRequest:
    """One model to train. With no `target`, the training rows decide which group it must improve."""

    model_versions: Sequence[str]  # of the log, oldest first
    onset: datetime
    target: GroupKey | None
    incident_id: str | None
    actor: str
    judge_after: datetime | None = None  # the last window that an earlier serving model may have scored
    accepted_inputs: Sequence[str] = ()  # whose change a person has said is meant
    goal: Goal = "calibration"
    class_name: str | None = None  # for a multiclass model. With none, the training rows decide that too.

    @property
    def model_version(self) -> str:
        """The one that serves now, which the candidate must beat."""
        return self.model_versions[-1]

    def training_versions(self, monitor: Monitor) -> Sequence[str]:
        """A calibrator fits one model's scores."""
        assert monitor.retrain
        return [self.model_version] if monitor.retrain.base_model == "scores" else self.model_versions


def retraining_is_due(store: Store, monitor: Monitor, now: datetime) -> bool:
    """Whether the retraining flow has anything to do. It logs what an open incident is waiting for."""
    if monitor.retrain is None:
        return False
    requests, waits = due_requests(store, monitor)
    for wait in waits:
        logger.info("%s: retraining waits for %s.", store.monitor, wait)
    uri = monitor.retrain.mlflow
    has_candidates = candidates_to_rejudge(store) or outdated_candidates(store)
    return bool(requests or has_candidates or (uri and copy_is_stale(store, uri)))


def settings_of(retrain: Retrain) -> str:
    """What a change to which is worth a new model at once."""
    keys: tuple[str, ...] = (*_SHAPE_A_MODEL, "max_accuracy_loss", "max_auc_loss")
    keys += () if retrain.alternatives == "off" else ("alternatives",)
    keys += () if retrain.max_rmse_rise == Retrain().max_rmse_rise else ("max_rmse_rise",)
    return json.dumps({key: getattr(retrain, key) for key in keys}, default=str, sort_keys=True)


def goals_of(monitor: Monitor) -> list[Goal]:
    """What this monitor trains models for."""
    assert monitor.retrain
    wanted: dict[Goal, bool] = {
        "calibration": "calibration" in checks_in_use(monitor),
        "parity": monitor.retrain.alternatives != "off",
    }
    return [goal for goal, is_wanted in wanted.items() if is_wanted]


def open_incidents(store: Store, goals: Sequence[Goal] = ("calibration", "parity")) -> list[Incident]:
    """The open incidents that a model with one of these goals could answer, goal by goal."""
    return [incident for goal in goals for incident in _open_for(store, goal)]


def _open_for(store: Store, goal: Goal) -> list[Incident]:
    """The one to train for first.

    Those that no attempt has seen lead, by the size of their gap. Then comes the last attempt's own, so that gaps
    that change places do not get round its cool-down.
    """
    stored = stored_incidents(store)
    known = [incident for incident in stored if _GOAL_OF.get(incident.check_name) == goal]
    not_ours = {None, *(incident.incident_id for incident in stored if _GOAL_OF.get(incident.check_name) != goal)}
    last = {attempt.model_version: attempt for attempt in stored_attempts(store) if attempt.incident_id not in not_ours}

    def urgency(incident: Incident) -> tuple[bool, bool, float]:
        attempt = last.get(incident.model_versions[-1])
        is_own = attempt is not None and attempt.incident_id == incident.incident_id
        is_new = attempt is None or (not is_own and incident.opened_window > attempt.newest_window)
        # The parity checks have different scales, and their rates have one.
        gap_in_rates = abs((incident.group_rate or 0) - (incident.compared_rate or 0))
        return is_new, is_own, gap_in_rates if goal == "parity" else incident.observed or 0

    still_open = {incident.incident_id: incident for incident in known if incident.resolved_window is None}
    # One model answers a fault in all the classes that show it.
    current = [_with_its_turns(each, known) for each in still_open.values() if each.part_of not in still_open]
    return sorted(current, key=urgency, reverse=True)


def _with_its_turns(incident: Incident, known: Sequence[Incident]) -> Incident:
    """A gap that keeps changing its sign is one lasting misfit, and dates from its first incident.

    Each turn opens a new incident, so counting rows from the last onset might never give enough.
    """
    chain = [incident]
    for earlier in reversed(known):
        is_alike = (earlier.group, earlier.class_name) == (incident.group, incident.class_name)
        is_superseded = earlier.resolution == SUPERSEDED and is_alike
        if is_superseded and earlier.onset_window < chain[0].onset_window <= (earlier.resolved_window or datetime.max):
            chain.insert(0, earlier)
    if len(chain) - 1 < _TURNS_OF_A_MISFIT:
        return incident
    newest = incident.model_versions[-1]
    older = dict.fromkeys(version for each in chain for version in each.model_versions if version != newest)
    return replace(incident, onset_window=chain[0].onset_window, model_versions=[*older, newest])


def request_for(incident: Incident, actor: str, judge_after: datetime | None = None) -> TrainingRequest:
    target, goal = (incident.attributes, incident.group_values), _GOAL_OF[incident.check_name]
    cause = incident.model_versions, incident.onset_window, target, incident.incident_id
    return TrainingRequest(*cause, actor, judge_after, goal=goal, class_name=incident.class_name)


def mature_labels(store: Store, model_versions: Sequence[str]) -> dict[datetime, int]:
    """How many labels each mature window has, unless the suite holds it."""
    sql = (
        "SELECT window_start, sum(n_labelled)::BIGINT FROM own(window_totals) "
        f"WHERE list_contains($versions, model_version) AND mature AND window_start NOT IN ({HELD_WINDOWS}) "
        "GROUP BY ALL"
    )
    return dict(store.tuples(sql, versions=list(model_versions)))


def labels_since(store: Store, model_versions: Sequence[str], start: datetime) -> tuple[int, datetime]:
    """How many labels the mature windows from `start` on hold, and the newest of those windows."""
    counts = {window: n for window, n in mature_labels(store, model_versions).items() if window >= start}
    return sum(counts.values()), max(counts, default=start)


def due_requests(store: Store, monitor: Monitor) -> tuple[list[TrainingRequest], list[str]]:
    """At most one request for each model version and goal, and what the others wait for."""
    assert monitor.retrain
    last_switch = next((event.newest_window for event in reversed(switches(store))), None)
    by_version: dict[tuple[str, Goal], list[TrainingRequest]] = {}
    due, waits = [], []
    for incident in open_incidents(store, goals_of(monitor)):
        if incident.awaiting_evidence == "new version":
            waits.append(f"the new model version to show whether it has the gap of incident {incident.incident_id}")
        else:
            request = request_for(incident, FAIRMON, last_switch)
            by_version.setdefault((request.model_version, request.goal), []).append(request)
    for requests in by_version.values():
        ready = (r for r in requests if _labels_for(store, monitor, r)[0] >= monitor.retrain.min_rows)
        request = next(ready, min(requests, key=lambda each: each.onset))
        if wait := obstacle(store, monitor, request) or _pause(store, monitor, request):
            waits.append(wait)
        else:
            due.append(request)
    return due, waits


def _labels_for(store: Store, monitor: Monitor, request: TrainingRequest) -> tuple[int, datetime]:
    return labels_since(store, request.training_versions(monitor), request.onset)


def obstacle(store: Store, monitor: Monitor, request: TrainingRequest) -> str | None:
    """What stands in the way even of a retraining by hand."""
    retrain = monitor.retrain
    assert retrain
    count, _ = _labels_for(store, monitor, request)
    if count < retrain.min_rows:
        period = " since the drift began" if request.incident_id else ""
        held = " outside the windows that the suite holds" if store.value(HELD_WINDOWS) else ""
        return f"{retrain.min_rows:,} rows with complete labels{period}; there are {count:,}{held}"
    models = stored_models(store).values()
    if not retrain.features and any(model.status == PROMOTED and model.base_model == "scores" for model in models):
        return (
            "the column of uncalibrated scores, since the logged ones may now come from the promoted calibrator. "
            'Name it in retrain.features, with model = "scores"'
        )
    return None


def _pause(store: Store, monitor: Monitor, request: TrainingRequest) -> str | None:
    retrain = monitor.retrain
    assert retrain
    count, newest = _labels_for(store, monitor, request)

    def cooling(window: datetime) -> bool:
        return newest <= window or newest < window + retrain.pause

    def cool_down(after: str, window: datetime) -> str:
        end = show_window(window + retrain.pause, monitor)
        return f"the cool-down after {after}, until labels are complete for {end}"

    if request.judge_after and cooling(request.judge_after):
        return cool_down("the change of model", request.judge_after)
    alike = (request.incident_id, settings_of(retrain))
    last = next((a for a in reversed(stored_attempts(store)) if (a.incident_id, a.settings) == alike), None)
    if last is None:
        return None
    if last.outcome in (WAITING, HELD):
        lacking = "its inputs to be sound" if last.outcome == HELD else "more rows with complete labels"
        return lacking if count == last.n_since_onset else None
    if last.version is None:
        cause = "a search that found no alternative" if last.outcome == FOUND_NONE else "a failure"
        return (
            cool_down(f"{cause} (`fairmon retrain` tries at once)", last.newest_window)
            if cooling(last.newest_window)
            else None
        )
    if cooling(last.newest_window):
        return cool_down(retrained_model(last.version), last.newest_window)
    needed = ceil(GROWTH_TO_REPLACE * last.n_since_onset)
    is_pending = stored_models(store)[last.version].status == CANDIDATE
    if is_pending and count < needed and last.model_version == request.model_version:
        return f"a decision on {retrained_model(last.version)}, or for {needed:,} rows with complete labels"
    return None


def candidates_to_rejudge(store: Store) -> list[StoredModel]:
    """Undecided candidates whose later rows have grown."""
    outdated = outdated_candidates(store)
    return [
        model
        for model in _undecided(store)
        if model.version not in outdated and later_labels(store, model) >= GROWTH_TO_LOOK_AGAIN * model.trial.n_last
    ]


def later_labels(store: Store, model: StoredModel) -> int:
    """How many mature labels there are to judge a model on."""
    count, _ = labels_since(store, [model.model_version], model.trial.first_window)
    return count - model.trial.n_earlier


def outdated_candidates(store: Store) -> dict[int, str]:
    """The numbers of undecided candidates that can no longer be judged, each with the cause."""
    undecided = [model for model in _undecided(store) if model.incident_id]
    serving: dict[str | None, str] = (
        {i.incident_id: i.model_versions[-1] for i in open_incidents(store)} if undecided else {}
    )
    return {
        model.version: "The log moved on to another model version before the gate could decide."
        if model.incident_id in serving
        else "Its incident ended before the gate could decide."
        for model in undecided
        if serving.get(model.incident_id) != model.model_version
    }


def _undecided(store: Store) -> list[StoredModel]:
    return [m for m in stored_models(store).values() if (m.status, m.gate) == (CANDIDATE, UNDECIDED)]
