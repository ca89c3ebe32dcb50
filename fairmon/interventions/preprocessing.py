"""Interventions that change what the base model is trained on."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairmon.errors import InputError
from fairmon.interventions.base import NeedsGroupsToPredict, TrainingRows
from fairmon.interventions.features import as_dense, as_table
from fairmon.interventions.groups import FittedGroups
from fairmon.interventions.wrapper import Wrapper, fit_base, needs_fitting
from fairmon.metrics.arrays import Floats

_PRIOR_ROWS = 10  # of everyone's outcome rate; bounds the weights in a tiny group
_FEWEST_ROWS = 10


class ReweighedClassifier(Wrapper):
    """Kamiran and Calders 2012: weigh rows by P(label) / P(label | group). It trades calibration for independence."""

    stage = "pre-processing"
    intervention = "reweighing"
    _own_group_data = "training"

    def __init__(self, estimator: Any = None, *, random_state: int | None = None) -> None:
        self.estimator = estimator
        self.random_state = random_state

    def _fit(self, rows: TrainingRows) -> None:
        _require_trainable(self)
        self.estimator_ = fit_base(self.estimator, replace(rows, weights=reweighed(rows)))


def reweighed(rows: TrainingRows) -> Floats:
    cell, overall = rows.groups[-1], np.average(rows.labels, weights=rows.weights)
    events, mass = np.bincount(cell, rows.weights * rows.labels), np.bincount(cell, rows.weights)
    rate = ((events + _PRIOR_ROWS * overall) / (mass + _PRIOR_ROWS))[cell]
    return np.asarray(rows.weights * np.where(rows.labels == 1, overall / rate, (1 - overall) / (1 - rate)))


class GroupFeatureClassifier(NeedsGroupsToPredict, Wrapper):
    """Add an indicator for each value of each attribute. A value that is unseen, or had under ten rows, sets none."""

    stage = "in-processing"
    intervention = "group_feature"
    _own_group_data = "inference"

    def __init__(self, estimator: Any = None, *, random_state: int | None = None) -> None:
        self.estimator = estimator
        self.random_state = random_state

    def _table(self, X: Any) -> Any:
        return as_dense(as_table(X))

    def _fit(self, rows: TrainingRows) -> None:
        _require_trainable(self)
        self.groups_ = FittedGroups.learn(rows.sensitive)
        codes = self.groups_.by_attribute(rows.sensitive)
        self.indicated_ = [np.flatnonzero(np.bincount(code) >= _FEWEST_ROWS) for code in codes]
        self.columns_ = [str(name) for name in pd.DataFrame(rows.X[:1]).columns]
        self.estimator_ = fit_base(self.estimator, replace(rows, X=self._with_groups(rows.X, rows.sensitive)))

    def _group_scores(self, X: Any, sensitive: pd.DataFrame) -> Floats:
        return self._scores(self._with_groups(X, sensitive))

    def _with_groups(self, X: Any, sensitive: pd.DataFrame) -> pd.DataFrame:
        frame = X.rename(columns=str) if isinstance(X, pd.DataFrame) else pd.DataFrame(X, columns=self.columns_)
        attributes = zip(self.groups_.by_attribute(sensitive), self.indicated_, strict=True)
        indicators = {
            f"group_{k}_is_{value}": (codes == value).astype(np.float32)
            for k, (codes, values) in enumerate(attributes)
            for value in values
        }
        return pd.concat([frame, pd.DataFrame(indicators, index=frame.index)], axis=1)


def _require_trainable(wrapper: Wrapper) -> None:
    if not needs_fitting(wrapper.estimator):
        raise InputError(f"{type(wrapper).__name__} trains its base model, which cannot be frozen or logged scores.")
