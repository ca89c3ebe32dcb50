"""Make a candidate, or look at one again. Nothing here touches the store, so all of it runs without its lock."""

import json
import logging
import shutil
from dataclasses import asdict, dataclass

import numpy as np

from fairmon.config import Monitor, Project
from fairmon.errors import InputError
from fairmon.monitor.samples import Sample
from fairmon.registry.layout import MODEL_FILE, version_folder
from fairmon.registry.records import CANDIDATE, FAILED, REJECTED, Row
from fairmon.registry.retraining.audits import audit_scores, logged_values
from fairmon.registry.retraining.figures import Group, Trial
from fairmon.registry.retraining.fitting import FEWEST_OF_EACH_CLASS, Fitter, has_both_classes, scores_on
from fairmon.registry.retraining.gate import judge_candidate
from fairmon.registry.retraining.paired import Witness, find_witness
from fairmon.registry.retraining.rows import before, column, decision_rule, has_label, since, time_cut
from fairmon.registry.retraining.schedule import Order
from fairmon.registry.retraining.weights import recency_weights
from fairmon.registry.serving import Rule, ServedModel
from fairmon.text import listing

logger = logging.getLogger("fairmon")


class NotYet(Exception):
    """The rows allow no model so far. The message says what is lacking."""


@dataclass(frozen=True)
class Judged:
    model: Row  # of the table `models`
    checks: list[Row]


def make_candidate(project: Project, name: str, order: Order, rows: Sample, version: int) -> Judged:
    monitor = project.monitor(name)
    assert monitor.retrain
    training, later = _split(rows, order)
    recent = training[since(training, order.onset)]
    if empty := [name for name in monitor.retrain.features if recent.features[name].isna().all()]:
        raise InputError(
            f"retrain.features: the stored rows have no recent value for {listing(empty)}. "
            "A feature that was just added is loaded by the next `fairmon run`."
        )
    rule = decision_rule(rows[before(rows, later.logged["time"].min())], monitor)
    fitter = Fitter(monitor, project.folder, order.onset, rule, version)
    intervention, tried = fitter.pick(training)
    logger.info("Fitting %s on %s rows.", intervention, f"{len(training):,}")
    fitted = fitter.fit(intervention, training)
    folder = version_folder(project.store, name, version)
    # A folder of this number can only be left over from a retraining that was cut short.
    shutil.rmtree(folder, ignore_errors=True)
    fitted.save(folder)
    # Whoever serves the model may be another user of the group.
    for path in (folder.parents[1], folder.parent, folder, *folder.iterdir()):
        path.chmod(0o750 if path.is_dir() else 0o640)

    attributes, group_values = target = order.target or _least_calibrated(recent, monitor, rule)
    inside = recent.in_group(*target)
    weights = recency_weights(recent, order.onset)[inside]
    witness = find_witness(column(recent, "label")[inside], column(recent, "score")[inside], weights)
    model = {
        "version": version,
        "intervention": intervention,
        "base_model": monitor.retrain.base_model,
        "group_data": fitter.group_data(intervention, fitted, tried),
        "features": fitted.features,
        "artifact": (folder / MODEL_FILE).relative_to(project.store).as_posix(),
        "model_version": order.model_version,
        "incident_id": order.incident_id,
        "attributes": attributes,
        "group_values": group_values,
        "n_trained": len(training),
        "trained_from": training.logged["time"].min(),
        "trained_until": training.logged["time"].max(),
        "n_looks": 0,
        "card": json.dumps({"tried": tried}),
        "trial": asdict(witness) | {"first_window": later.logged["window_start"].min()},
    }
    return look_at(project, name, model, later)


def look_at(project: Project, name: str, model: Row, rows: Sample, growth: float = 1) -> Judged:
    """Judge the saved files, and not the model in memory, so that what passes is what will serve."""
    monitor, kept = project.monitor(name), model["trial"]
    served = ServedModel.load(version_folder(project.store, name, model["version"]))
    rows = rows[np.asarray((rows.logged["time"] > model["trained_until"]) & (rows.logged["weight"] > 0))]
    if not has_label(rows).any():
        raise NotYet("later rows to judge a model on")
    target = (model["attributes"], model["group_values"])
    trial = Trial(rows, scores_on(served, rows, monitor), monitor, served.rule, target)
    verdict = judge_candidate(trial, Witness(kept["low"], kept["high"], kept["sign"]), growth)
    judged = {
        "status": REJECTED if verdict.gate == FAILED else CANDIDATE,
        "gate": verdict.gate,
        "reason": verdict.reason,
        "n_looks": model["n_looks"] + 1,
        "card": json.dumps(json.loads(model["card"]) | verdict.card),
    }
    return Judged(model | judged | verdict.figures, [{"version": model["version"]} | row for row in verdict.checks])


def _split(rows: Sample, order: Order) -> tuple[Sample, Sample]:
    """Labelled rows to train on, and all rows that are strictly later."""
    labelled = rows[has_label(rows)]
    cut = time_cut(labelled, order.onset)
    if cut is not None and order.judge_after is not None:
        # Earlier rows would compare the candidate with a model that no longer serves.
        served = labelled.logged["time"][labelled.logged["window_start"] > order.judge_after]
        cut = max(cut, served.min()) if len(served) else None
    if cut is None:
        raise NotYet("later rows to judge a model on")
    training = labelled[before(labelled, cut)]
    if not has_both_classes(training):
        raise NotYet(f"{FEWEST_OF_EACH_CLASS} training rows of each label")
    return training, rows[~before(rows, cut)]


def _least_calibrated(rows: Sample, monitor: Monitor, rule: Rule) -> Group:
    """The group with the strongest evidence against the logged scores."""
    result = audit_scores(rows, column(rows, "score"), monitor, rule, ["calibration"])
    attributes, values = result.judgement.groups.keys[int(np.nanargmax(result.judgement.metrics["ecce"].low))]
    return attributes, logged_values(values)
