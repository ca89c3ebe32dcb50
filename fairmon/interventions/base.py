"""What every intervention shares: the checks on its input, its held-out rows, and the rule on group data."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted

from fairmon.config.methods import GroupData, Stage
from fairmon.errors import InputError
from fairmon.interventions.features import as_table
from fairmon.interventions.groups import group_frame, is_known, partitions
from fairmon.metrics.arrays import Bools, Floats, Ints
from fairmon.metrics.inputs import as_weights, check_aligned
from fairmon.text import listing


@dataclass(frozen=True)
class TrainingRows:
    X: Any
    labels: Floats
    weights: Floats  # with a mean of 1
    sensitive: pd.DataFrame  # blank wherever the method may not see a group
    held_out: Bools  # to stop, pick and calibrate on
    seed: int

    @cached_property
    def groups(self) -> list[Ints]:
        return partitions(self.sensitive)


class Intervention(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A binary classifier that is given groups only where its `group_data` says."""

    stage: ClassVar[Stage]
    group_data: GroupData
    intervention: str
    random_state: int | None
    _held_out_share = 0.2
    _threshold = 0.5
    # With scikit-learn's metadata routing on, these arrive with no call to set_fit_request.
    __metadata_request__fit: ClassVar = {"sensitive_features": True, "sample_weight": True}
    __metadata_request__score: ClassVar = {"sample_weight": True}

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        *,
        sensitive_features: Any = None,
        sample_weight: ArrayLike | None = None,
        held_out: ArrayLike | None = None,
    ) -> Self:
        """`sensitive_features` is one column or several, and missing values form a group of their own.

        `held_out` marks the rows to stop, pick and calibrate on. By default they are drawn at random.
        """
        name = type(self).__name__
        if y is None:
            raise InputError(f"{name} requires y to be passed, but the target y is None.")
        if self.group_data == "none":
            sensitive_features = None
        elif sensitive_features is None:
            raise InputError(f"{name} needs each row's group to fit: pass sensitive_features.")
        X = self._table(X)
        given = {"X": X, "y": y, "sensitive_features": sensitive_features, "sample_weight": sample_weight}
        check_aligned({k: _sized(value) for k, value in (given | {"held_out": held_out}).items()})
        weights = as_weights(sample_weight)
        weights = np.ones(X.shape[0]) if weights is None else weights
        classes, labels = _two_classes(y, weights)
        sensitive = pd.DataFrame() if sensitive_features is None else group_frame(sensitive_features)
        random = check_random_state(self.random_state)
        seed = int(random.randint(2**31 - 1))
        mask = self._draw_held_out(labels, weights, sensitive, random) if held_out is None else np.asarray(held_out)
        if mask.dtype != bool or not weights[mask].any():
            raise InputError("held_out must be true or false for each row, and true for a row with weight.")
        if self._trains and len(np.unique(labels[~mask & (weights > 0)])) < 2:
            raise InputError("held_out must leave rows of both classes to train on.")
        if self.group_data == "validation":
            sensitive = sensitive.astype(object).where(pd.Series(mask), None, axis=0)
        self._fit(TrainingRows(X, labels, weights, sensitive, mask, seed))
        self.classes_, self.n_features_in_ = classes, X.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(X, "columns") and all(isinstance(column, str) for column in X.columns):
            self.feature_names_in_ = np.array(X.columns, object)
        return self

    def predict_proba(self, X: Any) -> Floats:
        return _both_classes(self._scores(self._fitted_table(X)))

    def predict(self, X: Any) -> NDArray[Any]:
        return self._decisions(self.predict_proba(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    @property
    def _trains(self) -> bool:
        """Whether a base model needs rows of its own."""
        return True

    def _table(self, X: Any) -> Any:
        return as_table(X)

    def _fitted_table(self, X: Any) -> Any:
        check_is_fitted(self, "classes_")
        X = self._table(X)
        if not hasattr(X, "columns") and X.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting {self.n_features_in_} "
                "features as input."
            )
        return X

    def _decisions(self, probabilities: Floats) -> NDArray[Any]:
        return np.asarray(self.classes_[(probabilities[:, 1] > self._threshold).astype(int)])

    def _draw_held_out(self, labels: Floats, weights: Floats, sensitive: pd.DataFrame, random: Any) -> Bools:
        if not self._trains:
            return np.ones(len(labels), bool)
        priority = random.random_sample(len(labels))
        if self.group_data == "validation":
            # Groups may be known for a few volunteers only, and these are of no use anywhere else.
            priority += ~is_known(sensitive)
        mask = np.zeros(len(labels), bool)
        for label in (0, 1):
            members = np.flatnonzero((labels == label) & (weights > 0))
            mask[members[np.argsort(priority[members])[: max(round(len(members) * self._held_out_share), 1)]]] = True
        return mask

    def _fit(self, rows: TrainingRows) -> None:
        raise NotImplementedError

    def _scores(self, X: Any) -> NDArray[np.floating[Any]]:
        raise NotImplementedError


class NeedsGroupsToPredict(Intervention):
    """The only kind of intervention that can be given a group at prediction time."""

    __metadata_request__predict: ClassVar = {"sensitive_features": True}
    __metadata_request__predict_proba: ClassVar = {"sensitive_features": True}
    __metadata_request__score: ClassVar = {"sensitive_features": True}

    def predict_proba(self, X: Any, *, sensitive_features: Any = None) -> Floats:
        X = self._fitted_table(X)
        if sensitive_features is None:
            raise InputError(f"{type(self).__name__} needs each row's group to predict: pass sensitive_features.")
        check_aligned({"X": X, "sensitive_features": _sized(sensitive_features)})
        return _both_classes(self._group_scores(X, group_frame(sensitive_features)))

    def predict(self, X: Any, *, sensitive_features: Any = None) -> NDArray[Any]:
        return self._decisions(self.predict_proba(X, sensitive_features=sensitive_features))

    def score(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, *, sensitive_features: Any = None
    ) -> float:
        decisions = self.predict(X, sensitive_features=sensitive_features)
        return float(accuracy_score(y, decisions, sample_weight=sample_weight))

    def _group_scores(self, X: Any, sensitive: pd.DataFrame) -> NDArray[np.floating[Any]]:
        raise NotImplementedError


def _sized(value: Any) -> Any:
    if isinstance(value, dict):
        return pd.DataFrame(value)
    return value if value is None or hasattr(value, "shape") else np.asarray(value)


def _both_classes(scores: NDArray[np.floating[Any]]) -> Floats:
    wide = scores.astype(np.float64)
    return np.column_stack([1 - wide, wide])


def _two_classes(y: ArrayLike, weights: Floats) -> tuple[NDArray[Any], Floats]:
    values = column_or_1d(np.asarray(y), warn=True)
    if pd.isna(values).any():
        raise InputError("y has missing values (NaN). Leave out the rows that have no label.")
    codes, classes = pd.factorize(values, sort=True)
    if values.dtype.kind == "f" and not np.all(np.isfinite(classes) & (classes == np.round(classes))):
        raise InputError("Unknown label type: y holds continuous values, and must hold two classes.")
    if len(classes) != 2:
        found = f"{len(classes):,} class{'es' * (len(classes) > 1)}: {listing(classes.tolist())}"
        raise InputError(f"Only binary classification is supported. y must hold two classes, and has {found}.")
    if np.bincount(codes[weights > 0], minlength=2).min() < 2:
        raise InputError("y needs at least two rows with weight in each class.")
    return np.asarray(classes), codes.astype(np.float64)
