"""A candidate for a parity incident: the fairest model that a search of the training rows finds."""

import logging
from copy import copy

import numpy as np
from scipy.special import logit

from fairmon.config.methods import ALTERNATIVES
from fairmon.errors import InputError
from fairmon.ingest.sample import Sample
from fairmon.interventions.trees import rescaled
from fairmon.metrics.groups import group_name
from fairmon.monitor.incident_rows import concatenated
from fairmon.registry.alternatives.search import Search, SearchSettings, TooFewPeople, count_standings, fairest, search
from fairmon.registry.alternatives.sizes import rows_of_a_large_group
from fairmon.registry.copies import about_copies
from fairmon.registry.retraining.fitting import Fitter, NewModel
from fairmon.registry.retraining.rows import TooFewRows, column, inputs, labels_are_selective, of_versions
from fairmon.registry.retraining.schedule import TrainingRequest
from fairmon.registry.retraining.weights import recency_weights
from fairmon.registry.serving import ServedModel
from fairmon.text import plural

logger = logging.getLogger("fairmon")


class NoAlternative(Exception):
    """The search found none. The message may go into an alert."""


def find_alternative(fitter: Fitter, training: Sample, request: TrainingRequest, recent: Sample) -> NewModel:
    """The latest training rows choose it, and the gate is its test. `recent` also has the rows with no label."""
    monitor, rule = fitter.monitor, fitter.rule
    if labels_are_selective(recent, monitor):
        raise InputError("A search for alternatives needs labels for both decisions, and one decision gets few.")
    if not (rule.rising and 0 < rule.threshold < 1):
        raise InputError("A search for alternatives needs decisions that are 1 for high scores, and 0 for low ones.")
    found = _search(fitter, training, request)
    if (best := fairest(found.tried)) is None:
        remarks = [count_standings(each.outcome.standing for each in found.tried), *about_copies(found.copies)]
        if monitor.decision:
            remarks.append("It compares scores at one threshold, so it cannot see a gap that arises after scoring.")
        raise NoAlternative(
            f"A search of {plural(len(found.tried), 'model')} found none that is clearly fairer to "
            f"{found.contest.aim.target} within the limits on accuracy and AUC. {' '.join(remarks)}"
        )
    model = copy(best.candidate.model())
    if "calibration" not in monitor.tolerances:
        # The threshold stays, so the scores move until it approves as many people as it did. That costs calibration.
        shift = logit(rule.threshold) - logit(best.outcome.approvals.threshold)
        model.booster_ = rescaled(model.booster_, 1, float(shift))
    card = {
        "tried": [best.candidate.name],
        "notes": about_copies(found.copies),
        "search": [{"name": each.candidate.name, "standing": str(each.outcome.standing)} for each in found.tried],
    }
    return NewModel(
        ServedModel(fitter.version, model, best.candidate.features, [], rule, {}),
        best.candidate.method,
        ALTERNATIVES[best.candidate.method].group_data,
        found.contest.rows.groups.keys[found.contest.target],
        card,
    )


def _search(fitter: Fitter, training: Sample, request: TrainingRequest) -> Search:
    monitor, retrain = fitter.monitor, fitter.retrain
    parts = fitter.split(training, "selection")
    if parts is None or not len(later := parts[1][of_versions(parts[1], [request.model_version])]):
        raise TooFewRows("more rows to choose an alternative on")
    earlier = parts[0]
    logged = earlier.logged.assign(weight=recency_weights(earlier, request.onset))
    rows = concatenated([Sample(logged, earlier.groups, earlier.features), later])
    is_approved = fitter.rule.decide(column(later, "score")) == monitor.favorable_decision
    if is_approved.all() or not is_approved.any():
        raise TooFewRows("rows of both decisions to choose an alternative on")
    settings = SearchSettings(
        spec=monitor,
        approval_rate=float(np.average(is_approved, weights=column(later, "weight"))),
        max_accuracy_loss=retrain.max_accuracy_loss,
        max_auc_loss=retrain.max_auc_loss,
        min_group_rows=rows_of_a_large_group(len(rows)),
        has_scores=True,
        tries_proxies=retrain.alternatives == "proxies",
        target=request.target and group_name(*request.target),
        params=retrain.params,
    )
    logger.info("Searching for an alternative on %s rows.", f"{len(rows):,}")
    try:
        return search(
            Sample(rows.logged, rows.groups, inputs(rows, monitor)), np.arange(len(rows)) >= len(earlier), settings
        )
    except TooFewPeople:
        raise TooFewRows("more people of each group to choose an alternative on") from None
