"""Fit the intervention that the settings name, or pick one on the latest training rows."""

import logging
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator

from fairmon.config import Monitor
from fairmon.config.class_monitors import model_of
from fairmon.config.methods import GROUP_DATA, METHODS
from fairmon.config.retrain import Retrain
from fairmon.errors import InputError
from fairmon.ingest.sample import Sample
from fairmon.interventions.means import Link, Recalibration, Refit
from fairmon.interventions.recipes import build, set_tolerance
from fairmon.metrics.arrays import Floats
from fairmon.metrics.groups import GroupKey
from fairmon.metrics.people import number_people
from fairmon.registry.retraining.comparison import audit_scores, grouped_rows
from fairmon.registry.retraining.custom import TrainingFunction
from fairmon.registry.retraining.rows import (
    before,
    calibration_tolerance,
    column,
    inputs,
    logged_scores,
    n_uncommon,
    since,
    split_by_person,
    time_cut,
    to_hold_out,
)
from fairmon.registry.retraining.weights import latest_change, recency_weights, training_weights
from fairmon.registry.serving import DecisionRule, ServedModel

FEWEST_OF_EACH_CLASS = 20
# What "auto" tries, in order of preference. The first that the settings allow is the default.
_PREFERRED = (
    *("custom", "group_feature", "per_group_calibrator", "group_robust_xgboost", "group_dro_mlp"),
    *("tune_worst_group", "group_robust_calibrator", "tune_accuracy", "beta", "multicalibration", "isotonic"),
)
_MOST_CONTENDERS, _MOST_ROWS_TO_PICK = 4, 150_000
# A contender must leave at most this share of the miscalibration that the default leaves.
_TO_DISPLACE = 2 / 3
logger = logging.getLogger("fairmon")


@dataclass(frozen=True)
class NewModel:
    served: ServedModel
    intervention: str
    group_data: str
    target: GroupKey
    card: dict[str, Any]  # how it was picked


@dataclass(frozen=True)
class Fitter:
    monitor: Monitor
    folder: Path  # of the configuration
    onset: datetime
    rule: DecisionRule
    version: int

    @property
    def retrain(self) -> Retrain:
        assert self.monitor.retrain
        return self.monitor.retrain

    @cached_property
    def function(self) -> TrainingFunction:
        return TrainingFunction(self.retrain, self.folder)

    def pick(self, rows: Sample) -> tuple[str, list[str]]:
        """The intervention to fit on `rows`, and all that were tried. The default stays unless it falls short."""
        if self.retrain.intervention != "auto":
            return self.retrain.intervention, [self.retrain.intervention]
        default, *others = [name for name in _PREFERRED if name in self.retrain.methods][:_MOST_CONTENDERS]
        parts = self.split(rows[np.arange(len(rows)) >= len(rows) - _MOST_ROWS_TO_PICK], "selection")
        if parts is None or not others:
            return default, [default]
        error, auc, tolerance = self._try(default, *parts)
        if error <= tolerance / 2:
            return default, [default]
        errors = {default: _TO_DISPLACE * error}
        for name in others:
            other_error, other_auc, _ = self._try(name, *parts)
            if other_auc >= auc - self.retrain.max_auc_loss / 2:
                errors[name] = max(other_error, 0)
        return min(errors, key=errors.__getitem__), [default, *others]

    def fit(self, name: str, rows: Sample) -> ServedModel:
        retrain, base = self.retrain, self.retrain.base_model
        if base != "custom":
            estimator = self._fit_method(build(name, model=base, params=retrain.params), rows)
        elif name == "custom":
            estimator = self._fit_custom(rows)
        elif parts := self.split(rows, "calibration"):
            frozen = FrozenEstimator(self._fit_custom(parts[0]))
            estimator = self._fit_method(build(name, model=frozen), parts[1])
        else:
            raise InputError(f"{name} needs later rows than the training function's, and there are too few.")
        return self._served(estimator, rows, by_group=getattr(estimator, "group_data", None) == "inference")

    def _served(self, estimator: Any, rows: Sample, *, by_group: bool) -> ServedModel:
        model, groups = model_of(self.monitor), self.monitor.groups if by_group else ()
        bands = {name: list(edges) for name, edges in self.monitor.bands.items() if name in groups}
        features = list(inputs(rows, self.monitor))
        return ServedModel(self.version, estimator, features, list(groups), self.rule, bands, model.task, model.classes)

    def group_data(self, name: str, model: ServedModel, tried: list[str]) -> str:
        """The most group data that went into the model, or into picking it."""
        needs = [METHODS[name].group_data if name in METHODS else "none", "inference" if model.groups else "none"]
        if len(tried) > 1 and self.retrain.group_data != "none":
            needs.append("validation")
        if self.retrain.train and self.function.takes_groups:
            needs.append("training")
        return max(needs, key=GROUP_DATA.index)

    def _fit_method(self, estimator: Any, rows: Sample) -> Any:
        if "threshold" in estimator.get_params(deep=False):
            estimator.set_params(threshold=self.rule.threshold)
        X, y = inputs(rows, self.monitor), column(rows, "label").astype(int)
        set_tolerance(estimator, calibration_tolerance(rows, self.monitor))
        weights = self._weights(rows, with_groups=estimator.group_data in ("training", "inference"))
        person = rows.logged["person"] if self.monitor.person else None
        return estimator.fit(X, y, sensitive_features=rows.groups, sample_weight=weights, person=person)

    def _fit_custom(self, rows: Sample) -> Any:
        with_groups, X = self.function.takes_groups, inputs(rows, self.monitor)
        return self.function.fit(X, column(rows, "label"), self._weights(rows, with_groups=with_groups), rows.groups)

    def _weights(self, rows: Sample, *, with_groups: bool) -> Floats:
        known = [inputs(rows, self.monitor), *([rows.groups] if with_groups else [])]
        return training_weights(rows, latest_change(rows, self.onset, self.retrain.min_rows), pd.concat(known, axis=1))

    def split(self, rows: Sample, use: str) -> tuple[Sample, Sample] | None:
        if (cut := time_cut(rows, self.onset)) is None:
            return None
        earlier, later = split_by_person(rows, before(rows, cut), to_hold_out(rows, cut), use)
        return (earlier, later) if has_both_classes(earlier) and has_both_classes(later) else None

    def _try(self, name: str, earlier: Sample, later: Sample) -> tuple[float, float, float]:
        """The worst ECCE that the later rows prove, the AUC and the tolerance."""
        if self.retrain.train and name != "custom" and self.split(earlier, "calibration") is None:
            return 1, 0, 0
        logger.info("Trying %s on %s rows.", name, f"{len(earlier):,}")
        scores = scores_on(self.fit(name, earlier), later, self.monitor)
        _, judgement = audit_scores(grouped_rows(later, self.monitor), scores, self.monitor, self.rule)
        # Everyone is the first group.
        proven, auc = judgement.metrics["ecce"].low, judgement.metrics["auc"].value[0]
        error = proven[0] if self.retrain.group_data == "none" else np.nanmax(proven)
        return error, auc, judgement.checks["calibration"].tolerance[0]


class MeanFitter(Fitter):
    """For a regression model, or for a multiclass one on the rows of any of its classes."""

    def pick(self, rows: Sample) -> tuple[str, list[str]]:
        name = self.retrain.mean_methods[0] if self.retrain.intervention == "auto" else self.retrain.intervention
        return name, [name]

    def fit(self, name: str, rows: Sample) -> ServedModel:
        if n_classes := len(model_of(self.monitor).classes):
            link, outcomes = Link("softmax"), np.eye(n_classes)[column(rows, "true_class").astype(int)]
        else:
            link, outcomes = Link.of_amounts(column(rows, "label")), column(rows, "label")[:, None]
        change = latest_change(rows, self.onset, self.retrain.min_rows)
        X, weights, latest = inputs(rows, self.monitor), recency_weights(rows, change), since(rows, change)
        if name == "refit":
            person = number_people(rows.logged["person"])
            refit = Refit.fit(link, X, outcomes, weights, person, latest, self.retrain.params)
            return self._served(refit, rows, by_group=False)
        # Earlier rows would teach the old level, and a level and a slope need few rows.
        groups = rows.groups[latest] if name == "per_group_recalibration" else None
        recalibration = Recalibration.fit(link, X[latest], outcomes[latest], weights[latest], groups)
        return self._served(recalibration, rows, by_group=groups is not None)


def has_both_classes(rows: Sample) -> bool:
    """Of amounts: whether enough differ from the commonest one."""
    return n_uncommon(column(rows, "label")) >= FEWEST_OF_EACH_CLASS


def scores_on(model: ServedModel, rows: Sample, monitor: Monitor) -> Floats:
    table = rows.features.assign(**logged_scores(rows, monitor))
    return model.scores(table, sensitive_features=rows.groups)
