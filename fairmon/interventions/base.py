"""What the group-robust estimators share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from fairmon.errors import InputError, listing
from fairmon.interventions.features import Features
from fairmon.metrics.arrays import Bools, Floats, Ints
from fairmon.metrics.inputs import as_weights, check_aligned

_HELD_OUT_SHARE = 0.15


@dataclass(frozen=True)
class TrainingRows:
    features: pd.DataFrame
    labels: Floats
    weights: Floats  # with a mean of 1
    groups: list[Ints]  # for each attribute, and for their crossing: each row's group
    held_out: Bools  # decides when to stop
    seed: int


class GroupRobustClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    intervention: ClassVar[str]
    stage = "in-processing"
    group_data = "training"
    random_state: int | None

    def fit(
        self, X: Any, y: ArrayLike, *, sensitive_features: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """`sensitive_features` is one column or several. Missing values form a group of their own."""
        if sensitive_features is None:
            raise InputError(f"{type(self).__name__} needs each row's group in training: pass sensitive_features.")
        check_aligned({"X": X, "y": y, "sensitive_features": sensitive_features, "sample_weight": sample_weight})
        if pd.isna(np.asarray(y)).any():
            raise InputError("y has missing values. Leave out the rows that have no label.")
        self.classes_, labels = np.unique(np.ravel(y), return_inverse=True)
        if len(self.classes_) != 2:
            raise InputError(f"y must hold two classes, not {listing(self.classes_.tolist())}.")
        self.features_ = Features.learn(X)
        weights = as_weights(sample_weight)
        random = check_random_state(self.random_state)
        self._fit(
            TrainingRows(
                features=self.features_.encode(X),
                labels=labels.astype(np.float64),
                weights=np.ones(len(labels)) if weights is None else weights,
                groups=_group_codes(sensitive_features),
                held_out=random.permutation(len(labels)) < max(len(labels) * _HELD_OUT_SHARE, 1),
                seed=int(random.randint(2**31 - 1)),
            )
        )
        return self

    def predict_proba(self, X: Any) -> Floats:
        check_is_fitted(self, "features_")
        scores = self._scores(self.features_.encode(X)).astype(np.float64)
        return np.column_stack([1 - scores, scores])

    def predict(self, X: Any) -> NDArray[Any]:
        decisions = (self.predict_proba(X)[:, 1] > 0.5).astype(int)
        return np.asarray(self.classes_[decisions])

    @property
    def n_features_in_(self) -> int:
        return len(self.features_.categories)

    def _fit(self, rows: TrainingRows) -> None:
        raise NotImplementedError

    def _scores(self, features: pd.DataFrame) -> NDArray[np.floating[Any]]:
        raise NotImplementedError

    def _write(self, path: Path) -> None:
        raise NotImplementedError

    def _read(self, path: Path) -> None:
        raise NotImplementedError


def _group_codes(sensitive_features: Any) -> list[Ints]:
    frame = sensitive_features.to_pandas() if hasattr(sensitive_features, "to_pandas") else sensitive_features
    codes = [pd.factorize(column)[0] + 1 for _, column in pd.DataFrame(frame).items()]
    if len(codes) > 1:
        codes.append(np.unique(np.stack(codes, axis=1), axis=0, return_inverse=True)[1])
    return codes
