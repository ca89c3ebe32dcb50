"""Do the retraining that is due, or that a person asks for.

The store is locked only to read rows and to record results, so audits go on while a model is fitted.
"""

import logging
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from shlex import quote

from filelock import FileLock, Timeout

from fairmon.config import Project
from fairmon.config.clock import local_now
from fairmon.errors import FairmonError, InputError, OperationalError
from fairmon.monitor.samples import sample_rows
from fairmon.registry.layout import version_folder
from fairmon.registry.mlflow_copy import update_copy
from fairmon.registry.promotion import promote
from fairmon.registry.records import (
    CANDIDATE,
    FAILED,
    FAIRMON,
    PASSED,
    PROMOTED,
    REJECTED,
    RETIRED,
    ROLLED_BACK,
    UNDECIDED,
    Row,
    add_event,
    add_rows,
    publish_registry,
    put_model,
    stored_models,
    switches,
)
from fairmon.registry.retraining.candidates import Judged, NotYet, look_at, make_candidate
from fairmon.registry.retraining.schedule import (
    Order,
    due_looks,
    due_orders,
    later_labels,
    mature_labels,
    obstacle,
    outlived,
    settings_of,
)
from fairmon.store.private import Store, open_store

# Rows from before the onset are read up to this many, or as many as there are since.
_EARLIER_ROWS = 200_000
logger = logging.getLogger("fairmon")


@dataclass
class Outcome:
    models: list[Row] = field(default_factory=list)  # the rows of `models` that changed, with absolute artifacts
    faults: list[FairmonError] = field(default_factory=list)


def retrain(project: Project, name: str, order: Order | None = None, now: datetime | None = None) -> Outcome:
    """Judge undecided candidates again, and then train for `order` or for the incidents that are due."""
    monitor = project.monitor(name)
    if monitor.retrain is None:
        return Outcome()
    lock = FileLock(project.store / f"retrain-{name}.lock", mode=0o600)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if order:
            raise OperationalError(f"Another retraining of {name} is running. Try again when it has ended.") from None
        logger.info("%s: another retraining is running.", name)
        return Outcome()
    try:
        return _Retraining(project, name, now).run(order)
    finally:
        lock.release()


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

    def run(self, order: Order | None) -> Outcome:
        with self._reading() as store:
            ended, looks = outlived(store), due_looks(store)
        for model in ended:
            self._retire(model["version"], "Its incident ended before the gate could decide.")
        for model in looks:
            self._look_again(model)
        with self._reading() as store:
            orders = [order] if order else due_orders(store, self.monitor)[0]
        for due in orders:
            self._train(due)
        try:
            update_copy(self.project, self.name)
        except FairmonError as fault:
            self.faults.append(fault)
        with self._reading() as store:
            models = [model for version, model in stored_models(store).items() if version in self.changed]
        shown = [{key: value for key, value in model.items() if key != "trial"} for model in models]
        return Outcome([model | {"artifact": self.project.store / model["artifact"]} for model in shown], self.faults)

    def _reading(self) -> AbstractContextManager[Store]:
        return open_store(self.project.store, self.name)

    @contextmanager
    def _recording(self) -> Iterator[Store]:
        with self._reading() as store:
            with store.transaction():
                yield store
            publish_registry(store)

    def _train(self, order: Order) -> None:
        with self._reading() as store:
            if wait := obstacle(store, self.monitor, order):
                raise InputError(f"Retraining needs {wait}.")
            count, newest = mature_labels(store, order.model_version, order.onset)
            start = _earliest_window(store, order, max(count, _EARLIER_ROWS))
            rows = sample_rows(store, self.monitor, order.model_version, start=start)
            labels = _labels_by_window(store, order.model_version)
            version = 1 + max(stored_models(store), default=0)
        attempt = {"started_at": self.now, "actor": order.actor, "newest_window": newest, "n_since_onset": count}
        attempt |= {"model_version": order.model_version, "incident_id": order.incident_id}
        attempt["settings"] = settings_of(self.settings)
        logger.info("%s: retraining.", self.name)
        try:
            judged = make_candidate(self.project, self.name, order, rows, version)
        except NotYet as wait:
            if order.actor != FAIRMON:
                raise InputError(f"Retraining needs {wait}.") from None
            logger.info("%s: retraining waits for %s.", self.name, wait)
            with self._recording() as store:
                add_rows(store, "retrainings", [attempt | {"outcome": "waiting"}])
        except Exception as error:
            shutil.rmtree(version_folder(self.project.store, self.name, version), ignore_errors=True)
            with self._recording() as store:
                add_rows(store, "retrainings", [attempt | {"outcome": "failed"}])
            self.faults.append(_as_fault(error))
        else:
            model = judged.model
            seen = sum(n for window, n in labels.items() if window >= model["trial"]["first_window"])
            n_judged = model["n_judged"]
            model["trial"] |= {"n_earlier": seen - n_judged, "n_first": n_judged, "n_last": n_judged}
            model |= {"created_at": self.now, "n_since_onset": count, "settings": attempt["settings"]}
            with self._recording() as store:
                add_rows(store, "retrainings", [attempt | {"outcome": "trained", "version": version}])
                self._record(store, judged, is_news=True)

    def _look_again(self, model: Row) -> None:
        version, trial = model["version"], model["trial"]
        logger.info("%s: judging v%d again.", self.name, version)
        with self._reading() as store:
            count = later_labels(store, model)
            rows = sample_rows(store, self.monitor, model["model_version"], start=trial["first_window"])
        model = model | {"trial": trial | {"n_last": count}}
        try:
            judged = look_at(self.project, self.name, model, rows, growth=count / trial["n_first"])
        except Exception as error:
            logger.error("%s: v%d could not be judged again. %s", self.name, version, error)
            self._retire(version, f"Judging it again failed with {type(error).__name__}.", alert=True)
            return
        with self._recording() as store:
            # A person may have decided meanwhile.
            if stored_models(store)[version]["status"] == CANDIDATE:
                self._record(store, judged, is_news=judged.model["gate"] != UNDECIDED)

    def _record(self, store: Store, judged: Judged, *, is_news: bool) -> None:
        model, version = judged.model, judged.model["version"]
        put_model(store, model)
        store.clear("model_checks", "version = $version", version=version)
        add_rows(store, "model_checks", judged.checks)
        self.changed.add(version)
        if not is_news:
            return
        lead = f"Model v{version} ({model['intervention']})"
        if model["gate"] == FAILED:
            add_event(store, self.now, REJECTED, version, f"{lead} was rejected. {model['reason']}")
        elif model["gate"] == UNDECIDED:
            text = f"{lead} is a candidate, and will be judged again as rows arrive. {model['reason']}"
            add_event(store, self.now, UNDECIDED, version, text)
        elif (hold := self._why_a_person_promotes(store, model)) is not None:
            step = f"{hold}To promote it: fairmon models promote {version} --monitor {quote(self.name)}"
            add_event(store, self.now, PASSED, version, f"{lead} passed the gate. {model['reason']} {step}")
        else:
            add_event(store, self.now, PASSED, version, f"{lead} passed the gate. {model['reason']}")
            self.changed |= {old for old, row in stored_models(store).items() if row["status"] in (CANDIDATE, PROMOTED)}
            promote(store, version, self.now, actor=FAIRMON, reason='it passed the gate, and promote = "auto".')

    def _why_a_person_promotes(self, store: Store, model: Row) -> str | None:
        """None if the model may be promoted at once."""
        if self.settings.promote != "auto":
            return ""
        last = next(reversed(switches(store)), None)
        if model["selective_labels"]:
            return "Labels are selective, so a person must decide. "
        if last and last["kind"] == ROLLED_BACK:
            return "The last model was rolled back, so a person must decide. "
        if last and model["trial"]["first_window"] <= last["newest_window"]:
            return "It was judged on rows from before the last promotion, so a person must decide. "
        return None

    def _retire(self, version: int, why: str, *, alert: bool = False) -> None:
        with self._recording() as store:
            if (model := stored_models(store)[version])["status"] == CANDIDATE:
                put_model(store, model | {"status": RETIRED, "reason": f"{model['reason']} {why}"})
                self.changed.add(version)
                if alert:
                    add_event(store, self.now, FAILED, version, f"Model v{version} was retired. {why}")


def _as_fault(error: Exception) -> FairmonError:
    if isinstance(error, FairmonError):
        return type(error)(f"Retraining failed. {error}")
    # A library's message can quote a row, so it goes to the log and no further.
    logger.error("Retraining failed.", exc_info=error)
    return OperationalError(f"Retraining failed with {type(error).__name__}. The run's log has the message.")


def _labels_by_window(store: Store, model_version: str) -> dict[datetime, int]:
    sql = (
        "SELECT window_start, n_labelled FROM window_totals WHERE monitor = $monitor AND model_version = $v AND mature"
    )
    return dict(store.execute(sql, v=model_version).fetchall())


def _earliest_window(store: Store, order: Order, most: int) -> datetime:
    start = order.onset
    for window, count in sorted(_labels_by_window(store, order.model_version).items(), reverse=True):
        if window < order.onset and most > 0:
            start, most = window, most - count
    return start
