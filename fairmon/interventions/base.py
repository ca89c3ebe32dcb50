"""What every intervention shares: the checks on its input, its held-out rows, and the rule on group data."""

from collections.abc import Mapping, Sized
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import _safe_indexing, check_random_state, column_or_1d, indexable
from sklearn.utils.validation import check_is_fitted

from fairmon.config.methods import GroupData, Stage
from fairmon.errors import InputError
from fairmon.interventions.features import as_dense, as_table
from fairmon.interventions.groups import as_frame, group_frame, is_known, partitions
from fairmon.metrics.arrays import Bools, Floats, Ints
from fairmon.metrics.decisions import is_above
from fairmon.metrics.inputs import as_weights, check_aligned
from fairmon.metrics.people import number_people
from fairmon.text import listing


@dataclass(frozen=True)
class TrainingRows:
    X: Any
    labels: Floats
    weights: Floats  # with a mean of 1
    sensitive: pd.DataFrame  # blank wherever the method may not see a group
    held_out: Bools  # to stop, pick and calibrate on
    people: Ints  # numbered from 0; one person's rows stay on one side of every split
    seed: int

    @cached_property
    def groups(self) -> list[Ints]:
        return partitions(self.sensitive)

    def take(self, index: Ints) -> "TrainingRows":
        return TrainingRows(
            _safe_indexing(indexable(self.X)[0], index),
            self.labels[index],
            self.weights[index],
            self.sensitive.iloc[index].reset_index(drop=True) if len(self.sensitive) else self.sensitive,
            self.held_out[index],
            number_people(pd.Series(self.people[index])),
            self.seed,
        )


class BinaryClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    __metadata_request__score: ClassVar = {"sample_weight": True}

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        count_rows(X=X, y=y, sample_weight=sample_weight)
        return float(accuracy_score(y, self.predict(X), sample_weight=sample_weight))


class Intervention(BinaryClassifier):
    """A binary classifier that is given groups only where its `group_data` says."""

    stage: ClassVar[Stage]
    group_data: GroupData
    intervention: str
    random_state: int | None
    _held_out_share = 0.2
    _threshold = 0.5
    densifies_ = False
    # With scikit-learn's metadata routing on, these arrive with no call to set_fit_request.
    __metadata_request__fit: ClassVar = {"sensitive_features": True, "sample_weight": True, "person": True}

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        *,
        sensitive_features: Any = None,
        sample_weight: ArrayLike | None = None,
        person: ArrayLike | None = None,
        held_out: ArrayLike | None = None,
    ) -> Self:
        """`sensitive_features` is one column or several, and missing values form a group of their own.

        `person` says who each row is about, so that no one is on both sides of a split.
        `held_out` marks the rows to stop, pick and calibrate on. By default they are drawn at random.
        """
        name = type(self).__name__
        if y is None:
            raise InputError(f"{name} requires y to be passed, but the target y is None.")
        if self.group_data == "none":
            sensitive_features = None
        elif sensitive_features is None:
            raise InputError(f"{name} needs each row's group to fit: pass sensitive_features.")
        table = self._table(X)
        n_rows = count_rows(
            X=X,
            y=y,
            sensitive_features=sensitive_features,
            sample_weight=sample_weight,
            person=person,
            held_out=held_out,
        )
        weights = as_weights(sample_weight)
        weights = np.ones(n_rows) if weights is None else weights
        people = np.arange(n_rows) if person is None else _people(person)
        classes, labels = _two_classes(y, weights)
        sensitive = pd.DataFrame() if sensitive_features is None else group_frame(sensitive_features)
        random = check_random_state(self.random_state)
        seed = int(random.randint(2**31 - 1))
        if held_out is None:
            mask = self._draw_held_out(labels, weights, sensitive, people, random)
        else:
            mask = _checked_held_out(held_out, weights, people)
        if self._trains and len(np.unique(labels[~mask & (weights > 0)])) < 2:
            raise InputError("The rows that are not held_out must include both classes. Add rows or people.")
        if self.group_data == "validation":
            sensitive = sensitive.astype(object).where(pd.Series(mask), None, axis=0)
        self._fit(TrainingRows(table, labels, weights, sensitive, mask, people, seed))
        self.classes_, self.n_features_in_ = classes, _count_columns(table)
        for stale in ("feature_names_in_", "densifies_"):
            self.__dict__.pop(stale, None)
        if hasattr(table, "columns") and all(isinstance(column, str) for column in table.columns):
            self.feature_names_in_ = np.array(table.columns, object)
        return self

    def predict_proba(self, X: Any) -> Floats:
        return both_classes(self._scores(self._fitted_table(X)))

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
        X = self._table(as_dense(X) if self.densifies_ else X)
        n_columns = _count_columns(X)
        if not hasattr(X, "columns") and n_columns and self.n_features_in_ not in (None, n_columns):
            raise InputError(
                f"X has {n_columns} features, but {type(self).__name__} is expecting {self.n_features_in_} "
                "features as input."
            )
        return X

    def _decisions(self, probabilities: Floats) -> NDArray[Any]:
        return np.asarray(self.classes_[is_above(probabilities[:, 1], self._threshold).astype(int)])

    def _draw_held_out(
        self, labels: Floats, weights: Floats, sensitive: pd.DataFrame, people: Ints, random: Any
    ) -> Bools:
        """A share of the people with a positive label, and the same share of the others."""
        if not self._trains:
            return np.ones(len(labels), bool)
        has_weight, is_positive = np.bincount(people, weights) > 0, np.bincount(people, weights * labels) > 0
        priority = random.random_sample(len(has_weight))
        if self.group_data == "validation":
            # Groups may be known for a few volunteers only, and these are of no use anywhere else.
            priority += np.bincount(people, is_known(sensitive)) == 0
        is_held_out = np.zeros(len(has_weight), bool)
        for stratum in (~is_positive, is_positive):
            members = np.flatnonzero(stratum & has_weight)
            n_held_out = min(max(round(len(members) * self._held_out_share), 1), len(members) - 1)
            is_held_out[members[np.argsort(priority[members])[:n_held_out]]] = True
        if not is_held_out.any():
            raise InputError("person names too few people to hold any out.")
        return is_held_out[people]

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
        table = self._fitted_table(X)
        if sensitive_features is None:
            raise InputError(f"{type(self).__name__} needs each row's group to predict: pass sensitive_features.")
        count_rows(X=X, sensitive_features=sensitive_features)
        return both_classes(self._group_scores(table, group_frame(sensitive_features)))

    def predict(self, X: Any, *, sensitive_features: Any = None) -> NDArray[Any]:
        return self._decisions(self.predict_proba(X, sensitive_features=sensitive_features))

    def score(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, *, sensitive_features: Any = None
    ) -> float:
        count_rows(X=X, y=y, sample_weight=sample_weight, sensitive_features=sensitive_features)
        decisions = self.predict(X, sensitive_features=sensitive_features)
        return float(accuracy_score(y, decisions, sample_weight=sample_weight))

    def _group_scores(self, X: Any, sensitive: pd.DataFrame) -> NDArray[np.floating[Any]]:
        raise NotImplementedError


def count_rows(**arguments: Any) -> int:
    """The number of rows that the arguments share. Those that cannot be paired by position are refused."""
    columns: dict[str, Any] = {}
    for name, value in arguments.items():
        if isinstance(value, Mapping) and not hasattr(value, "shape"):
            columns |= {f"{name}[{key!r}]": _with_shape(column) for key, column in value.items()}
        elif value is not None:
            columns[name] = _with_shape(value)
    check_aligned(columns)
    return int(sum(next(iter(columns.values())).shape[:1]))


def _with_shape(value: Any) -> Any:
    """A list may hold texts, records or lists of different lengths, so only its length is taken."""
    if hasattr(value, "shape"):
        return value
    return np.empty(len(value), bool) if isinstance(value, Sized) else np.asarray(value)


def _count_columns(X: Any) -> int | None:
    """None for what only a user's own classifier takes, such as a list of texts."""
    shape: tuple[int, ...] = getattr(X, "shape", ())
    return int(shape[1]) if len(shape) > 1 else None


def _people(person: Any) -> Ints:
    # NumPy would make floats of whole numbers beside a gap, and so merge large ids.
    ids = pd.DataFrame(person, dtype=object) if isinstance(person, list | tuple) else as_frame(person)
    if ids.shape[1] != 1:
        raise InputError(f"person must be one column, and has {ids.shape[1]}.")
    return number_people(ids.iloc[:, 0])


def _checked_held_out(held_out: ArrayLike, weights: Floats, people: Ints) -> Bools:
    mask = np.asarray(held_out)
    if mask.dtype != bool or mask.ndim != 1 or not weights[mask].any():
        raise InputError("held_out must be true or false for each row, and true for a row with weight.")
    if n_divided := np.count_nonzero((np.bincount(people, mask) > 0) & (np.bincount(people, ~mask) > 0)):
        raise InputError(f"held_out divides the rows of {n_divided:,} of the people. Keep each person on one side.")
    return mask


def both_classes(scores: NDArray[np.floating[Any]]) -> Floats:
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
