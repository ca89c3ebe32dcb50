"""Do the retraining that is due, or that a person asks for.

The store is locked only to read rows and to record results, so audits go on while a model is fitted.
"""

import json
import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime

from fairmon.config import Project
from fairmon.config.clock import local_now
from fairmon.config.retrain import retrained_model
from fairmon.errors import FairmonError, InputError, OperationalError
from fairmon.ingest.sample import Sample
from fairmon.monitor.incident_rows import concatenated, sample_versions, with_predecessor
from fairmon.registry.layout import version_folder
from fairmon.registry.mlflow_copy import update_copy
from fairmon.registry.promotion import promote
from fairmon.registry.records import (
    CANDIDATE,
    FAILED,
    FAIRMON,
    HELD,
    PASSED,
    PROMOTED,
    REJECTED,
    RETIRED,
    ROLLED_BACK,
    UNDECIDED,
    WAITING,
    Attempt,
    ModelRecord,
    add_event,
    add_rows,
    publish_registry,
    put_model,
    stored_attempts,
    stored_models,
    switches,
)
from fairmon.registry.retraining.candidates import InputsBroken, JudgedModel, TooFewRows, judge_again, make_candidate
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
from fairmon.report.retraining_notes import how_to_promote
from fairmon.store.locks import LockHeldError, holding_lock
from fairmon.store.private import Store, open_store

# Rows from before the onset are read up to this many, or as many as there are since.
_EARLIER_ROWS = 200_000
logger = logging.getLogger("fairmon")


@dataclass
class RetrainingResult:
    models: list[ModelRecord] = field(default_factory=list)  # those that changed, with absolute artifacts
    faults: list[FairmonError] = field(default_factory=list)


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
            if model["version"] not in self.changed:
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
        for model in models:
            model["artifact"] = self.project.store / model["artifact"]
            del model["trial"], model["onset_window"], model["held_out_share"]
        return RetrainingResult(models, self.faults)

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
            versions = with_predecessor(store, request.model_versions, request.onset)
            start = _earliest_window(store, versions, request.onset, max(attempt.n_since_onset, _EARLIER_ROWS))
            rows = sample_versions(store, self.monitor, versions, start=start)
            number = 1 + max(stored_models(store), default=0)
        logger.info("%s: retraining.", self.name)
        try:
            judged = make_candidate(self.project, self.name, request, rows, number)
        except InputsBroken as broken:
            if request.actor != FAIRMON:
                raise InputError(str(broken)) from None
            self._hold(attempt, broken)
        except TooFewRows as wait:
            if request.actor != FAIRMON:
                raise InputError(f"Retraining needs {wait}.") from None
            logger.info("%s: retraining waits for %s.", self.name, wait)
            with self._recording() as store:
                store.write("retrainings", [replace(attempt, outcome=WAITING)])
        except Exception as error:
            shutil.rmtree(version_folder(self.project.store, self.name, number), ignore_errors=True)
            with self._recording() as store:
                store.write("retrainings", [replace(attempt, outcome=FAILED)])
            self.faults.append(_as_fault(error))
        else:
            model, n_judged = judged.model, judged.model["n_judged"]
            seen = sum(n for window, n in labels.items() if window >= model["trial"]["first_window"])
            model["trial"] |= {"n_earlier": seen - n_judged, "n_first": n_judged, "n_last": n_judged}
            model |= {"created_at": self.now, "n_since_onset": attempt.n_since_onset, "settings": attempt.settings}
            with self._recording() as store:
                store.write("retrainings", [replace(attempt, version=number)])
                self._record(store, judged, is_news=True)

    def _hold(self, attempt: Attempt, broken: InputsBroken) -> None:
        """People are told once of each input, for as long as retraining stays on hold."""
        with self._recording() as store:
            last = next(reversed(stored_attempts(store)), None)
            current = {incident.incident_id for incident in open_incidents(store)}
            already_told = last.broken_inputs if last and last.incident_id in current else []
            store.write("retrainings", [replace(attempt, outcome=HELD, broken_inputs=broken.names, reason=str(broken))])
            if not set(broken.names) <= set(already_told):
                add_event(store, self.now, HELD, None, str(broken))

    def _rejudge(self, model: ModelRecord) -> None:
        number, trial = model["version"], model["trial"]
        logger.info("%s: judging %s again.", self.name, retrained_model(number))
        with self._reading() as store:
            request, count = _request_behind(store, model), later_labels(store, model)
            attempt, rows = self._attempt(store, request), self._rows_to_rejudge(store, model, request)
        model = model | {"onset_window": request.onset, "trial": trial | {"n_last": count}}
        try:
            judged = judge_again(self.project, self.name, model, rows, growth=count / trial["n_first"])
        except InputsBroken as broken:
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
                    add_event(store, self.now, FAILED, number, f"{_title(model)} was retired. {why}")
        else:
            with self._recording() as store:
                # A person may have decided meanwhile.
                if stored_models(store)[number]["status"] == CANDIDATE:
                    self._record(store, judged, is_news=judged.model["gate"] != UNDECIDED)

    def _rows_to_rejudge(self, store: Store, model: ModelRecord, request: TrainingRequest) -> Sample:
        """Each period is sampled on its own, so that the growing later one crowds out no training row."""
        versions, first = with_predecessor(store, request.model_versions, request.onset), model["trial"]["first_window"]
        start = _earliest_window(store, versions, request.onset, max(model["n_since_onset"], _EARLIER_ROWS))
        earlier = sample_versions(store, self.monitor, versions, start=start, end=first)
        return concatenated([earlier, sample_versions(store, self.monitor, [model["model_version"]], start=first)])

    def _record(self, store: Store, judged: JudgedModel, *, is_news: bool) -> None:
        model, number = judged.model, judged.model["version"]
        put_model(store, model)
        store.clear("model_checks", "version = $version", version=number)
        add_rows(store, "model_checks", judged.checks)
        self.changed.add(number)
        if not is_news:
            return
        if model["gate"] == FAILED:
            add_event(store, self.now, REJECTED, number, f"{_title(model)} was rejected. {model['reason']}")
        elif model["gate"] == UNDECIDED:
            text = f"{_title(model)} is a candidate, and will be judged again as rows arrive. {model['reason']}"
            add_event(store, self.now, UNDECIDED, number, text)
        else:
            self._record_pass(store, model)

    def _record_pass(self, store: Store, model: ModelRecord) -> None:
        number, passed = model["version"], f"{_title(model)} passed the gate. {model['reason']}"
        for other in stored_models(store).values():
            if other["version"] < number and _purpose(other) == _purpose(model):
                self._retire(store, other["version"], f"It is superseded by {retrained_model(number)}.")
        if (why := self._why_a_person_promotes(store, model)) is not None:
            add_event(store, self.now, PASSED, number, f"{passed} {why}{how_to_promote(number, self.name)}")
            return
        add_event(store, self.now, PASSED, number, passed)
        self.changed |= {old for old, row in stored_models(store).items() if row["status"] in (CANDIDATE, PROMOTED)}
        promote(store, number, self.now, actor=FAIRMON, reason='it passed the gate, and promote = "auto".')

    def _why_a_person_promotes(self, store: Store, model: ModelRecord) -> str | None:
        """None if the model may be promoted at once."""
        if self.settings.promote != "auto":
            return ""
        last = next(reversed(switches(store)), None)
        if model["selective_labels"]:
            return "Labels are selective, so a person must decide. "
        card = json.loads(model["card"])
        if card["scores_jumped"]:
            return "The logged scores moved while outcomes did not, as when an input breaks, so a person must decide. "
        if card["is_below_healthy"]:
            return "It falls short of the healthy period, so a person must decide. "
        if last and last["kind"] == ROLLED_BACK:
            return "The last model was rolled back, so a person must decide. "
        if last and model["trial"]["first_window"] <= last["newest_window"]:
            return "It was judged on rows from before the last promotion, so a person must decide. "
        return None

    def _retire(self, store: Store, number: int, why: str) -> bool:
        """Whether it was still a candidate."""
        model = stored_models(store)[number]
        if model["status"] != CANDIDATE:
            return False
        put_model(store, model | {"status": RETIRED, "reason": f"{model['reason']} {why}"})
        self.changed.add(number)
        return True


def _title(model: ModelRecord) -> str:
    return f"{retrained_model(model['version']).capitalize()} ({model['intervention']})"


def _purpose(model: ModelRecord) -> tuple[object, ...]:
    return model["model_version"], model["attributes"], model["group_values"]


def _request_behind(store: Store, model: ModelRecord) -> TrainingRequest:
    """A model that an earlier fairmon made has no onset on record."""
    for incident in open_incidents(store):
        if incident.incident_id == model["incident_id"]:
            return replace(request_for(incident, FAIRMON), onset=model["onset_window"] or incident.onset_window)
    onset = model["onset_window"] or model["trained_from"]
    return TrainingRequest([model["model_version"]], onset, None, model["incident_id"], FAIRMON)


def _as_fault(error: Exception) -> FairmonError:
    if isinstance(error, FairmonError):
        return type(error)(f"Retraining failed. {error}")
    # A library's message can quote a row, so it goes to the log and no further.
    logger.error("Retraining failed.", exc_info=error)
    return OperationalError(f"Retraining failed with {type(error).__name__}. The run's log has the message.")


def _earliest_window(store: Store, model_versions: Sequence[str], onset: datetime, most: int) -> datetime:
    start = onset
    for window, count in sorted(mature_labels(store, model_versions).items(), reverse=True):
        if window < onset and most > 0:
            start, most = window, most - count
    return start
