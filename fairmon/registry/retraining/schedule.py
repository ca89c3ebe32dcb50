"""When retraining has something to do. It reads a few totals, and imports no learning library.

Every wait is counted on the windows of the log, so that a replay of old logs behaves as the live run did.
"""

import json
import logging
from dataclasses import dataclass
from datetime import datetime
from math import ceil

from fairmon.config import Monitor
from fairmon.config.clock import show_window
from fairmon.config.retrain import Retrain
from fairmon.incidents.incident import Incident, read_incidents
from fairmon.registry.mlflow_copy import copy_is_stale
from fairmon.registry.records import CANDIDATE, FAIRMON, PROMOTED, UNDECIDED, Row, stored_models, switches
from fairmon.store.private import Store

# While a candidate awaits rows or a person, another is made only from this many times its rows.
GROWTH_TO_REPLACE = 1.5
GROWTH_TO_LOOK_AGAIN = 1.1
_SHAPE_A_MODEL = ("features", "base_model", "train", "params", "group_data", "intervention")
logger = logging.getLogger("fairmon")


@dataclass(frozen=True)
class Order:
    """One model to train. With no `target`, the training rows decide which group it must improve."""

    model_version: str
    onset: datetime
    target: tuple[list[str], list[str | None]] | None
    incident_id: str | None
    actor: str
    judge_after: datetime | None = None  # the last window that an earlier serving model may have scored


def retraining_is_due(store: Store, monitor: Monitor, now: datetime) -> bool:
    """Whether the retraining flow has anything to do. It logs what an open incident is waiting for."""
    if monitor.retrain is None:
        return False
    orders, waits = due_orders(store, monitor)
    for wait in waits:
        logger.info("%s: retraining waits for %s.", store.monitor, wait)
    uri = monitor.retrain.mlflow
    return bool(orders or due_looks(store) or outlived(store) or (uri and copy_is_stale(store, uri)))


def settings_of(retrain: Retrain) -> str:
    """What a change to which is worth a new model at once."""
    keys = (*_SHAPE_A_MODEL, "max_accuracy_loss", "max_auc_loss")
    return json.dumps({key: getattr(retrain, key) for key in keys}, default=str, sort_keys=True)


def open_incidents(store: Store) -> list[Incident]:
    """The open calibration incidents, the one to train for first.

    Those that no attempt has seen lead, by the size of their gap. Then comes the last attempt's own, so that gaps
    that change places do not get round its cool-down.
    """
    attempts = store.records("FROM retrainings WHERE monitor = $monitor AND incident_id NOTNULL ORDER BY rowid")
    last = {attempt["model_version"]: attempt for attempt in attempts}

    def urgency(incident: Incident) -> tuple[bool, bool, float]:
        attempt = last.get(incident.model_version)
        is_own = attempt is not None and attempt["incident_id"] == incident.incident_id
        is_new = attempt is None or (not is_own and incident.opened_window > attempt["newest_window"])
        return is_new, is_own, incident.observed or 0

    found = read_incidents(store.connection, store.monitor)
    current = [i for i in found if i.check_name == "calibration" and i.resolved_window is None]
    return sorted(current, key=urgency, reverse=True)


def order_for(incident: Incident, actor: str, judge_after: datetime | None = None) -> Order:
    target = (incident.attributes, incident.group_values)
    return Order(incident.model_version, incident.onset_window, target, incident.incident_id, actor, judge_after)


def mature_labels(store: Store, model_version: str, since: datetime) -> tuple[int, datetime | None]:
    """How many labels the mature windows from `since` on hold, and the newest of those windows."""
    ((count, newest),) = store.execute(
        "SELECT sum(n_labelled), max(window_start) FROM window_totals "
        "WHERE monitor = $monitor AND model_version = $version AND mature AND window_start >= $since",
        version=model_version,
        since=since,
    ).fetchall()
    return int(count or 0), newest


def due_orders(store: Store, monitor: Monitor) -> tuple[list[Order], list[str]]:
    """At most one order for each model version, and what the other versions wait for."""
    assert monitor.retrain
    orders, waits, incidents = [], [], open_incidents(store)
    last_switch = next((event["newest_window"] for event in reversed(switches(store))), None)
    for version in dict.fromkeys(incident.model_version for incident in incidents):
        own = [order_for(incident, FAIRMON, last_switch) for incident in incidents if incident.model_version == version]
        earliest = min(own, key=lambda order: order.onset)
        ready = (o for o in own if mature_labels(store, version, o.onset)[0] >= monitor.retrain.min_rows)
        order = next(ready, earliest)
        if wait := obstacle(store, monitor, order) or _pause(store, monitor, order):
            waits.append(wait)
        else:
            orders.append(order)
    return orders, waits


def obstacle(store: Store, monitor: Monitor, order: Order) -> str | None:
    """What stands in the way even of a retraining by hand."""
    retrain = monitor.retrain
    assert retrain
    count, _ = mature_labels(store, order.model_version, order.onset)
    if count < retrain.min_rows:
        period = " since the drift began" if order.incident_id else ""
        return f"{retrain.min_rows:,} rows with complete labels{period}; there are {count:,}"
    models = stored_models(store).values()
    if not retrain.features and any(
        model["status"] == PROMOTED and model["base_model"] == "scores" for model in models
    ):
        return (
            "the column of uncalibrated scores, since the logged ones may now come from the promoted calibrator. "
            'Name it in retrain.features, with model = "scores"'
        )
    return None


def _pause(store: Store, monitor: Monitor, order: Order) -> str | None:
    retrain = monitor.retrain
    assert retrain
    count, newest = mature_labels(store, order.model_version, order.onset)
    assert newest

    def cooling(window: datetime) -> bool:
        return newest <= window or newest < window + retrain.pause

    def cool_down(after: str, window: datetime) -> str:
        end = show_window(window + retrain.pause, monitor)
        return f"the cool-down after {after}, until labels are complete for {end}"

    if order.judge_after and cooling(order.judge_after):
        return cool_down("the change of model", order.judge_after)
    attempts = store.records(
        "FROM retrainings WHERE monitor = $monitor AND incident_id = $incident AND settings = $settings ORDER BY rowid",
        incident=order.incident_id,
        settings=settings_of(retrain),
    )
    if not attempts:
        return None
    last = attempts[-1]
    if last["outcome"] == "waiting":
        return None if count != last["n_since_onset"] else "more rows with complete labels"
    if cooling(last["newest_window"]):
        after = "a failure (`fairmon retrain` tries at once)" if last["version"] is None else f"v{last['version']}"
        return cool_down(after, last["newest_window"])
    needed = ceil(GROWTH_TO_REPLACE * last["n_since_onset"])
    if count < needed and stored_models(store).get(last["version"], {}).get("status") == CANDIDATE:
        return f"a decision on v{last['version']}, or for {needed:,} rows with complete labels"
    return None


def due_looks(store: Store) -> list[Row]:
    """Undecided candidates whose later rows have grown."""
    ended = {model["version"] for model in outlived(store)}
    return [
        model
        for model in _undecided(store)
        if model["version"] not in ended
        and later_labels(store, model) >= GROWTH_TO_LOOK_AGAIN * model["trial"]["n_last"]
    ]


def later_labels(store: Store, model: Row) -> int:
    """How many mature labels there are to judge a model on."""
    count, _ = mature_labels(store, model["model_version"], model["trial"]["first_window"])
    return count - int(model["trial"]["n_earlier"])


def outlived(store: Store) -> list[Row]:
    """Undecided candidates whose incident is no longer open."""
    undecided = _undecided(store)
    current = {None, *(incident.incident_id for incident in open_incidents(store))} if undecided else set()
    return [model for model in undecided if model["incident_id"] not in current]


def _undecided(store: Store) -> list[Row]:
    return [m for m in stored_models(store).values() if (m["status"], m["gate"]) == (CANDIDATE, UNDECIDED)]
