"""Interventions that act around another classifier."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from fairmon.config.methods import GROUP_DATA, GroupData
from fairmon.errors import InputError
from fairmon.interventions.base import Intervention, TrainingRows
from fairmon.interventions.external import LoggedScores, as_classifier, as_score_column, with_categories
from fairmon.interventions.trees import PlainXGBClassifier
from fairmon.metrics.arrays import Floats
from fairmon.metrics.inputs import as_probabilities


class Wrapper(Intervention):
    """`estimator` is any classifier, by default XGBoost. One in a `FrozenEstimator` is used as it is."""

    estimator: Any
    _own_group_data: GroupData

    @property
    def group_data(self) -> GroupData:  # type: ignore[override]
        return most_group_data(self._own_group_data, [self.estimator])

    @property
    def _trains(self) -> bool:
        return needs_fitting(self.estimator)

    def _table(self, X: Any) -> Any:
        return as_score_column(X) if isinstance(self.estimator, LoggedScores) else super()._table(X)

    def _fit_base(self, rows: TrainingRows) -> TrainingRows:
        """Fit `estimator_`, and return the held-out rows."""
        self.estimator_ = fit_base(self.estimator, rows)
        return held_out_rows(rows)

    def _scores(self, X: Any) -> Floats:
        return scores_of(self.estimator_, X)


def needs_fitting(estimator: Any) -> bool:
    return not isinstance(estimator, FrozenEstimator | LoggedScores)


def most_group_data(own: GroupData, estimators: list[Any]) -> GroupData:
    needs = [base.group_data for base in estimators if isinstance(base, Intervention)]
    return max([own, *needs], key=GROUP_DATA.index)


def held_out_rows(rows: TrainingRows) -> TrainingRows:
    index = np.flatnonzero(rows.held_out & (rows.weights > 0))
    if len(index) == len(rows.labels):
        return rows
    return replace(
        rows,
        X=_safe_indexing(rows.X, index),
        labels=rows.labels[index],
        weights=rows.weights[index] / rows.weights[index].mean(),
        sensitive=rows.sensitive.iloc[index].reset_index(drop=True) if len(rows.sensitive) else rows.sensitive,
        held_out=rows.held_out[index],
    )


def fit_base(estimator: Any, rows: TrainingRows) -> Any:
    """A fitted copy that has not trained on the held-out rows. Ours may stop on them."""
    inner = estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator
    if getattr(inner, "group_data", None) == "inference":
        raise InputError(f"{type(inner).__name__} needs groups to predict, so it cannot be a base model.")
    if not needs_fitting(estimator):
        return as_classifier(inner)
    base = PlainXGBClassifier() if estimator is None else clone(estimator)
    unseeded = [name for name, value in base.get_params().items() if name.endswith("random_state") and value is None]
    base.set_params(**dict.fromkeys(unseeded, rows.seed))
    labels = rows.labels.astype(int)
    if isinstance(base, Intervention):
        sensitive = rows.sensitive.set_axis(rows.X.index) if _is_pandas(rows) else rows.sensitive
        return base.fit(
            rows.X, labels, sensitive_features=sensitive, sample_weight=rows.weights, held_out=rows.held_out
        )
    index = np.flatnonzero(~rows.held_out)
    weights = _as_argument(base, rows.weights[index]) if np.ptp(rows.weights) else {}
    return as_classifier(base.fit(with_categories(base, _safe_indexing(rows.X, index)), labels[index], **weights))


def scores_of(model: Any, X: Any) -> Floats:
    return as_probabilities(np.asarray(model.predict_proba(X))[:, 1])


def _as_argument(base: Any, weights: Floats) -> dict[str, Floats]:
    """A pipeline's weights go to its last step."""
    step, last = base.steps[-1] if isinstance(base, Pipeline) else ("", base)
    if not has_fit_parameter(last, "sample_weight"):
        raise InputError(f"{type(last).__name__} takes no sample_weight, and these rows have weights.")
    return {
        f"{step}__sample_weight" if step and not get_config()["enable_metadata_routing"] else "sample_weight": weights
    }


def _is_pandas(rows: TrainingRows) -> bool:
    return isinstance(rows.X, pd.DataFrame) and len(rows.sensitive) > 0
