"""Interventions that act around another classifier."""

from collections.abc import Sequence
from dataclasses import replace
from inspect import signature
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object, process_routing

from fairmon.config.methods import GROUP_DATA, GroupData
from fairmon.errors import InputError
from fairmon.interventions.base import Intervention, TrainingRows
from fairmon.interventions.external import LoggedScores, as_classifier, as_score_column, scores_of, text_as_categories
from fairmon.interventions.features import as_table
from fairmon.interventions.trees import PlainXGBClassifier, TreeModel
from fairmon.metrics.arrays import Floats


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
        return as_score_column(X) if isinstance(self.estimator, LoggedScores) else input_for([self.estimator], X)

    def _fit_base(self, rows: TrainingRows) -> TrainingRows:
        """Fit `estimator_`, and return the held-out rows."""
        self.estimator_ = fit_base(self.estimator, rows)
        return held_out_rows(rows)

    def _scores(self, X: Any) -> Floats:
        return scores_of(self.estimator_, X)


def input_for(estimators: Sequence[Any], X: Any) -> Any:
    """A user's classifier gets X as it is: to XGBoost, for one, a sparse row is not the same as its dense copy."""
    if all(estimator is None or isinstance(estimator, TreeModel) for estimator in estimators):
        return as_table(X)
    return X


def needs_fitting(estimator: Any) -> bool:
    return not isinstance(estimator, FrozenEstimator | LoggedScores)


def most_group_data(own: GroupData, estimators: list[Any]) -> GroupData:
    needs = [last.group_data for _, last in map(last_step, estimators) if isinstance(last, Intervention)]
    return max([own, *needs], key=GROUP_DATA.index)


def held_out_rows(rows: TrainingRows) -> TrainingRows:
    index = np.flatnonzero(rows.held_out & (rows.weights > 0))
    if len(index) == len(rows.labels):
        return rows
    held = rows.take(index)
    return replace(held, weights=held.weights / held.weights.mean())


def fit_base(estimator: Any, rows: TrainingRows) -> Any:
    """A fitted copy that has not trained on the held-out rows. Ours may stop on them."""
    inner = estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator
    if needs_groups_to_predict(inner):
        raise InputError(f"{type(inner).__name__} needs groups to predict, so it cannot be a base model.")
    if not needs_fitting(estimator):
        return as_classifier(inner, rows.X)
    base = PlainXGBClassifier() if estimator is None else clone(estimator)
    unseeded = [name for name, value in base.get_params().items() if name.endswith("random_state") and value is None]
    base.set_params(**dict.fromkeys(unseeded, rows.seed))
    if isinstance(base, Intervention):
        return base.fit(rows.X, rows.labels.astype(int), **_fit_arguments(base, rows), held_out=rows.held_out)
    training = replace(rows, X=text_as_categories(base, rows.X)).take(np.flatnonzero(~rows.held_out))
    return as_classifier(_fit_users_classifier(base, training), training.X)


def last_step(estimator: Any) -> tuple[str, Any]:
    """The classifier at the end of any pipelines, and the prefix by which they hand it an argument."""
    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return prefix, estimator


def needs_groups_to_predict(estimator: Any) -> bool:
    _, last = last_step(estimator)
    if hasattr(last, "best_estimator_"):
        return needs_groups_to_predict(last.best_estimator_)
    return getattr(last, "group_data", None) == "inference"


def _fit_users_classifier(base: Any, rows: TrainingRows) -> Any:
    prefix, last = last_step(base)
    labels, arguments = rows.labels.astype(int), _fit_arguments(last, rows)
    if get_config()["enable_metadata_routing"] and _has_requests_for(base, arguments):
        return base.fit(rows.X, labels, **arguments)
    # These arguments are fairmon's doing, so the user cannot be expected to have asked for them.
    with config_context(enable_metadata_routing=False):
        return base.fit(rows.X, labels, **{prefix + name: value for name, value in arguments.items()})


def _has_requests_for(base: Any, arguments: dict[str, Any]) -> bool:
    """Whether each step of a pipeline or search says if it takes these arguments."""
    try:
        process_routing(base, "fit", **arguments)
    except (UnsetMetadataPassedError, TypeError, AttributeError):
        return False
    return True


def _fit_arguments(classifier: Any, rows: TrainingRows) -> dict[str, Any]:
    if isinstance(classifier, Intervention):
        # Bare columns, since X may have an index of its own.
        groups = {name: column.array for name, column in rows.sensitive.items()}
        return {"sensitive_features": groups or None, "sample_weight": rows.weights, "person": rows.people}
    arguments: dict[str, Any] = {}
    if np.ptp(rows.weights):
        parameters = signature(classifier.fit).parameters.values()
        if not any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters):
            raise InputError(f"{type(classifier).__name__} takes no sample_weight, and these rows have weights.")
        arguments["sample_weight"] = rows.weights
    if get_routing_for_object(getattr(classifier, "cv", None)).consumes("split", ["groups"]):
        arguments["groups"] = rows.people
    return arguments
