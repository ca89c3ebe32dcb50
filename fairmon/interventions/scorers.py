"""Worst-group calibration, as a figure and as a scikit-learn scorer."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import column_or_1d
from sklearn.utils.metadata_routing import MetadataRequest

from fairmon.errors import InputError
from fairmon.interventions.base import count_rows
from fairmon.interventions.groups import group_frame, partitions
from fairmon.interventions.wrapper import needs_groups_to_predict
from fairmon.metrics import ecce
from fairmon.metrics.arrays import Floats, Ints
from fairmon.metrics.groups import FEWEST_PEOPLE
from fairmon.metrics.inputs import as_labels, as_probabilities, as_weights
from fairmon.metrics.intervals import MEAN_RANGE
from fairmon.text import listing


def worst_group_ecce(
    y_true: ArrayLike,
    y_prob: ArrayLike,
    *,
    sensitive_features: Any,
    sample_weight: ArrayLike | None = None,
    above_noise: bool = False,
    min_rows: int = FEWEST_PEOPLE,
) -> float:
    """The largest ECCE among everyone and the groups of at least `min_rows`, by each attribute and by their crossing.

    With `above_noise`, each group's noise level is taken off first. Otherwise the smallest group tends to decide.
    """
    count_rows(y_true=y_true, y_prob=y_prob, sensitive_features=sensitive_features, sample_weight=sample_weight)
    labels, scores, weights = as_labels(y_true), as_probabilities(y_prob), as_weights(sample_weight)
    weights = np.ones(len(labels)) if weights is None else weights
    groups = group_rows(partitions(group_frame(sensitive_features)), weights, min_rows)
    return largest_ecce(labels, scores, weights, groups, above_noise=above_noise)


def group_rows(codes: list[Ints], weights: Floats, min_rows: int = FEWEST_PEOPLE) -> list[Ints]:
    """The rows of everyone, and of each group that is large enough to measure."""
    kept, groups = np.flatnonzero(weights), []
    for code in codes:
        groups += np.split(kept[np.argsort(code[kept], kind="stable")], np.bincount(code[kept]).cumsum()[:-1])
    return [kept, *(index for index in groups if len(index) >= max(min_rows, 1))]


def largest_ecce(labels: Floats, scores: Floats, weights: Floats, groups: list[Ints], *, above_noise: bool) -> float:
    def error(index: Ints) -> float:
        s, w = scores[index], weights[index]
        noise = MEAN_RANGE * np.sqrt(np.sum(w**2 * s * (1 - s))) / w.sum()
        return float(ecce(labels[index], s, w) - above_noise * noise)

    return max(map(error, groups))


def worst_group_scorer(*, above_noise: bool = True, min_rows: int = FEWEST_PEOPLE) -> "WorstGroupScorer":
    """Minus `worst_group_ecce`, for `scoring=`. Groups reach it through scikit-learn's metadata routing."""
    return WorstGroupScorer(above_noise, min_rows)


class WorstGroupScorer:
    """Unlike one from `make_scorer`, it also hands the groups to an estimator that needs them to predict."""

    def __init__(self, above_noise: bool, min_rows: int) -> None:
        self.above_noise, self.min_rows = above_noise, min_rows

    def __repr__(self) -> str:
        return f"worst_group_scorer(above_noise={self.above_noise}, min_rows={self.min_rows})"

    def __call__(
        self, estimator: Any, X: Any, y: ArrayLike, *, sensitive_features: Any = None, sample_weight: Any = None
    ) -> float:
        if sensitive_features is None:
            raise InputError(
                "worst_group_scorer got no groups. Call sklearn.set_config(enable_metadata_routing=True), "
                "and pass sensitive_features to fit."
            )
        count_rows(X=X, y=y, sensitive_features=sensitive_features, sample_weight=sample_weight)
        labels, classes = column_or_1d(y), list(estimator.classes_)
        if len(classes) != 2 or not np.isin(labels, classes).all():
            raise InputError(f"y must hold the two classes of the model, which has {listing(classes)}.")
        groups = {"sensitive_features": sensitive_features} if needs_groups_to_predict(estimator) else {}
        return -worst_group_ecce(
            labels == classes[1],
            estimator.predict_proba(X, **groups)[:, 1],
            sensitive_features=sensitive_features,
            sample_weight=sample_weight,
            above_noise=self.above_noise,
            min_rows=self.min_rows,
        )

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=self)
        for name in ("sensitive_features", "sample_weight"):
            request.score.add_request(param=name, alias=True)
        return request
