"""Do the retraining that is due, or that a person asks for.

The store is locked only to read rows and to record results, so audits go on while a model is fitted.
"""

import json
import logging
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from typing import Any

from fairmon.config import Project
from fairmon.config.clock import local_now
from fairmon.config.methods import leans_on_proxies
from fairmon.config.retrain import retrained_model
from fairmon.errors import FairmonError, InputError, OperationalError
from fairmon.registry.layout import version_folder
from fairmon.registry.mlflow_copy import update_copy
from fairmon.registry.promotion import promote
from fairmon.registry.records import (
    CANDIDATE,
    FAILED,
    FAIRMON,
    FOUND_NONE,
    HELD,
    PASSED,
    PROMOTED,
    REJECTED,
    RETIRED,
    ROLLED_BACK,
    UNDECIDED,
    WAITING,
    Attempt,
    StoredModel,
    add_event,
    publish_registry,
    put_checks,
    put_model,
    stored_attempts,
    stored_models,
    switches,
)
from fairmon.registry.retraining.alternative import NoAlternative
from fairmon.registry.retraining.candidates import JudgedModel, judge_again, make_candidate
from fairmon.registry.retraining.history import read_history
from fairmon.registry.retraining.incumbent import promoted_but_not_compared
from fairmon.registry.retraining.rows import TooFewRows
from fairmon.registry.retraining.schedule import (
    TrainingRequest,
    candidates_to_rejudge,
    due_requests,
    labels_since,
    later_labels,
    mature_labels,
    obstacle,
    open_incidents,
    outdated_candidates,
    request_for,
    settings_of,
)
from fairmon.registry.retraining.soundness.screening import UnsoundInputs
from fairmon.report.retraining_notes import how_to_promote, not_compared
from fairmon.store.locks import LockHeldError, holding_lock
from fairmon.store.model_rows import ModelRow
from fairmon.store.private import Store, open_store

logger = logging.getLogger("fairmon")


@dataclass
class RetrainingResult:
    # The rows of `models` that changed, as the flows return them to users' programs.
    models: list[dict[str, Any]] = field(default_factory=list)
    faults: list[FairmonError] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # on searches that found no alternative


def retrain(
    project: Project, name: str, request: TrainingRequest | None = None, now: datetime | None = None
) -> RetrainingResult:
    """Judge undecided candidates again, and then train for `request` or for the incidents that are due."""
    monitor = project.monitor(name)
    if monitor.retrain is None:
        return RetrainingResult()
    with ExitStack() as stack:
        try:
            stack.enter_context(holding_lock(project.store / f"retrain-{name}.lock", wait_seconds=0))
        except LockHeldError:
            if request:
                raise OperationalError(f"Another retraining of {name} is running. Try again when it ends.") from None
            logger.info("%s: another retraining is running.", name)
            return RetrainingResult()
        return _Retraining(project, name, now).run(request)


class _Retraining:
    def __init__(self, project: Project, name: str, now: datetime | None) -> None:
        self.project, self.name, self.monitor, self._now = project, name, project.monitor(name), now
        assert self.monitor.retrain
        self.settings = self.monitor.retrain
        self.changed: set[int] = set()
        self.faults: list[FairmonError] = []
        self.notes: list[str] = []

    @property
    def now(self) -> datetime:
        return self._now or local_now(self.monitor)

    def run(self, request: TrainingRequest | None) -> RetrainingResult:
        with self._reading() as store:
            outdated, to_rejudge = outdated_candidates(store), candidates_to_rejudge(store)
        for number, why in outdated.items():
            with self._recording() as store:
                self._retire(store, number, why)
        # The newest first, since its pass retires the others.
        for model in reversed(to_rejudge):
            if model.version not in self.changed:
                self._rejudge(model)
        with self._reading() as store:
            requests = [request] if request else due_requests(store, self.monitor)[0]
        for due in requests:
            self._train(due)
        try:
            update_copy(self.project, self.name)
        except FairmonError as fault:
            self.faults.append(fault)
        with self._reading() as store:
            models = [model for number, model in stored_models(store).items() if number in self.changed]
        return RetrainingResult(list(map(self._as_published, models)), self.faults, self.notes)

    def _as_published(self, model: StoredModel) -> dict[str, Any]:
        row = {column.name: getattr(model, column.name) for column in fields(ModelRow)}
        return row | {"monitor": self.name, "artifact": self.project.store / model.artifact}

    def _reading(self) -> AbstractContextManager[Store]:
        return open_store(self.project.store, self.name)

    @contextmanager
    def _recording(self) -> Iterator[Store]:
        with self._reading() as store:
            with store.transaction():
                yield store
            publish_registry(store)

    def _attempt(self, store: Store, request: TrainingRequest) -> Attempt:
        count, newest = labels_since(store, request.training_versions(self.monitor), request.onset)
        return Attempt(
            started_at=self.now,
            actor=request.actor,
            model_version=request.model_version,
            incident_id=request.incident_id,
            settings=settings_of(self.settings),
            newest_window=newest,
            n_since_onset=count,
        )

    def _train(self, request: TrainingRequest) -> None:
        with self._reading() as store:
            if wait := obstacle(store, self.monitor, request):
                raise InputError(f"Retraining needs {wait}.")
            attempt, labels = self._attempt(store, request), mature_labels(store, [request.model_version])
            history = read_history(store, self.monitor, request, attempt.n_since_onset)
            number = 1 + max(stored_models(store), default=0)
        logger.info("%s: retraining.", self.name)
        try:
            judged = make_candidate(self.project, self.name, request, attempt, history, number)
        except UnsoundInputs as broken:
            if request.actor != FAIRMON:
                raise InputError(str(broken)) from None
            self._hold(attempt, broken)
        except TooFewRows as wait:
            if request.actor != FAIRMON:
                raise InputError(f"Retraining needs {wait}.") from None
            logger.info("%s: retraining waits for %s.", self.name, wait)
            with self._recording() as store:
                store.write("retrainings", [replace(attempt, outcome=WAITING)])
        except NoAlternative as none:
            self._record_none(attempt, str(none))
        except Exception as error:
            shutil.rmtree(version_folder(self.project.store, self.name, number), ignore_errors=True)
            with self._recording() as store:
                store.write("retrainings", [replace(attempt, outcome=FAILED)])
            self.faults.append(_as_fault(error))
        else:
            trial, n_judged = judged.model.trial, judged.model.n_judged
            seen = sum(n for window, n in labels.items() if window >= trial.first_window)
            trial = replace(trial, n_earlier=seen - n_judged, n_first=n_judged, n_last=n_judged)
            judged = replace(judged, model=replace(judged.model, trial=trial))
            with self._recording() as store:
                store.write("retrainings", [replace(attempt, version=number)])
                self._record(store, judged, is_news=True)

    def _record_none(self, attempt: Attempt, text: str) -> None:
        """People are told once for each incident, however often the search is repeated."""
        self.notes.append(text)
        with self._recording() as store:
            told = {each.incident_id for each in stored_attempts(store) if each.outcome == FOUND_NONE}
            store.write("retrainings", [replace(attempt, outcome=FOUND_NONE, reason=text)])
            if attempt.incident_id not in told:
                add_event(store, self.now, FOUND_NONE, None, text)

    def _hold(self, attempt: Attempt, broken: UnsoundInputs) -> None:
        """People are told once of each input, for as long as retraining stays on hold."""
        with self._recording() as store:
            last = next(reversed(stored_attempts(store)), None)
            current = {incident.incident_id for incident in open_incidents(store)}
            already_told = last.broken_inputs if last and last.incident_id in current else []
            store.write("retrainings", [replace(attempt, outcome=HELD, broken_inputs=broken.names, reason=str(broken))])
            if not set(broken.names) <= set(already_told):
                add_event(store, self.now, HELD, None, str(broken))

    def _rejudge(self, model: StoredModel) -> None:
        number = model.version
        logger.info("%s: judging %s again.", self.name, retrained_model(number))
        with self._reading() as store:
            request, count = _request_behind(store, model), later_labels(store, model)
            attempt = self._attempt(store, request)
            history = read_history(store, self.monitor, request, model.n_since_onset, model.trial.first_window)
        model = replace(model, onset_window=request.onset, trial=replace(model.trial, n_last=count))
        try:
            judged = judge_again(self.project, self.name, model, history)
        except UnsoundInputs as broken:
            self._hold(attempt, broken)
            with self._recording() as store:
                self._retire(store, number, "An input broke before the gate could decide.")
        except TooFewRows as lack:
            with self._recording() as store:
                self._retire(store, number, f"Judging it again needs {lack}.")
        except Exception as error:
            logger.error("%s: %s could not be judged again. %s", self.name, retrained_model(number), error)
            why = f"Judging it again failed with {type(error).__name__}."
            with self._recording() as store:
                if self._retire(store, number, why):
                    add_event(store, self.now, FAILED, number, f"{model.title} was retired. {why}")
        else:
            with self._recording() as store:
                # A person may have decided meanwhile.
                if stored_models(store)[number].status == CANDIDATE:
                    self._record(store, judged, is_news=judged.model.gate != UNDECIDED)

    def _record(self, store: Store, judged: JudgedModel, *, is_news: bool) -> None:
        model, number = judged.model, judged.model.version
        if model.gate == PASSED and (promoted := promoted_but_not_compared(store, self.monitor, model)):
            card = json.loads(model.card) | {"not_compared_with": promoted}
            reason = f"{model.reason} {not_compared(model.model_version, promoted)}"
            model = replace(model, card=json.dumps(card), reason=reason)
        put_model(store, model)
        put_checks(store, number, judged.checks)
        self.changed.add(number)
        if not is_news:
            return
        if model.gate == FAILED:
            add_event(store, self.now, REJECTED, number, f"{model.title} was rejected. {model.reason}")
        elif model.gate == UNDECIDED:
            text = f"{model.title} is a candidate, and will be judged again as rows arrive. {model.reason}"
            add_event(store, self.now, UNDECIDED, number, text)
        else:
            self._record_pass(store, model)

    def _record_pass(self, store: Store, model: StoredModel) -> None:
        number, passed = model.version, f"{model.title} passed the gate. {model.reason}"
        for other in stored_models(store).values():
            keys = ("model_version", "target", "class_name", "goal")
            is_alike = all(getattr(other, key) == getattr(model, key) for key in keys)
            if other.version < number and is_alike:
                self._retire(store, other.version, f"It is superseded by {retrained_model(number)}.")
        if (why := self._why_a_person_promotes(store, model)) is not None:
            add_event(store, self.now, PASSED, number, f"{passed} {why}{how_to_promote(number, self.name)}")
            return
        add_event(store, self.now, PASSED, number, passed)
        self.changed |= {old for old, row in stored_models(store).items() if row.status in (CANDIDATE, PROMOTED)}
        promote(store, number, self.now, actor=FAIRMON, reason='it passed the gate, and promote = "auto".')

    def _why_a_person_promotes(self, store: Store, model: StoredModel) -> str | None:
        """None if the model may be promoted at once."""
        if self.settings.promote != "auto":
            return ""
        last = next(reversed(switches(store)), None)
        if model.selective_labels:
            return "Labels are selective, so a person must decide. "
        if leans_on_proxies(model.intervention):
            return "It leans on proxies for groups, so a person must decide. "
        card = json.loads(model.card)
        if card["scores_jumped"]:
            return "The logged scores moved while outcomes did not, as when an input breaks, so a person must decide. "
        if card["is_below_healthy"]:
            return "It falls short of the healthy period, so a person must decide. "
        if last and last.kind == ROLLED_BACK:
            return "The last model was rolled back, so a person must decide. "
        if last and last.newest_window and model.trial.first_window <= last.newest_window:
            return "It was judged on rows from before the last promotion, so a person must decide. "
        if "not_compared_with" in card:
            return "It may be worse than the promoted model, so a person must decide. "
        return None

    def _retire(self, store: Store, number: int, why: str) -> bool:
        """Whether it was still a candidate."""
        model = stored_models(store)[number]
        if model.status != CANDIDATE:
            return False
        put_model(store, replace(model, status=RETIRED, reason=f"{model.reason} {why}"))
        self.changed.add(number)
        return True


def _request_behind(store: Store, model: StoredModel) -> TrainingRequest:
    """A model that an earlier fairmon made has no onset on record."""
    for incident in open_incidents(store):
        if incident.incident_id == model.incident_id:
            return replace(request_for(incident, FAIRMON), onset=model.onset_window or incident.onset_window)
    onset = model.onset_window or model.trained_from
    return TrainingRequest([model.model_version], onset, None, model.incident_id, FAIRMON, goal=model.goal)


def _as_fault(error: Exception) -> FairmonError:
    if isinstance(error, FairmonError):
        return type(error)(f"Retraining failed. {error}")
    # A library's message can quote a row, so it goes to the log and no further.
    logger.error("Retraining failed.", exc_info=error)
    return OperationalError(f"Retraining failed with {type(error).__name__}. The run's log has the message.")
