"""Checks on arrays that callers pass in."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fairmon.errors import InputError
from fairmon.metrics.arrays import Bools, Floats


def check_aligned(arguments: Mapping[str, Any]) -> None:
    """Refuse arguments whose rows cannot safely be paired by position."""
    given = {name: value for name, value in arguments.items() if value is not None}
    lengths = {name: np.shape(value)[:1] for name, value in given.items()}
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{name} has {sum(length)}" for name, length in lengths.items())
        raise InputError(f"The numbers of rows differ: {found}.")
    indexes = [(name, value.index) for name, value in given.items() if hasattr(value, "iloc")]
    for name, index in indexes[1:]:
        if not index.equals(indexes[0][1]):
            raise InputError(
                f"{indexes[0][0]} and {name} have different indexes. "
                "Align them, or pass plain arrays to pair rows by position."
            )


def _numbers(name: str, values: ArrayLike) -> Floats:
    try:
        array = np.ascontiguousarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from error
    if array.ndim != 1 or not len(array):
        raise InputError(f"{name} must be one column with at least one row, not of shape {array.shape}.")
    return array


def _refuse(name: str, array: Floats, good: Any, expected: str) -> None:
    if np.count_nonzero(good) < len(array):
        bad = array[~good]
        raise InputError(f"{name}: {len(bad):,} of {len(array):,} values are not {expected}, such as {bad[0]:g}.")


def as_labels(y_true: ArrayLike) -> Floats:
    labels = _numbers("y_true", y_true)
    _refuse("y_true", labels, (labels == 0) | (labels == 1), "0 or 1")
    return labels


def is_positive(y_true: ArrayLike) -> Bools:
    """`as_labels` as truth values. Whole numbers are checked without a copy."""
    if isinstance(y_true, np.ndarray) and y_true.dtype.kind in "biu" and y_true.ndim == 1:
        positive: Bools = y_true == 1
        if np.count_nonzero(positive) == np.count_nonzero(y_true):
            return positive
    return np.equal(as_labels(y_true), 1)


def as_probabilities(y_prob: ArrayLike) -> Floats:
    scores = _numbers("y_prob", y_prob)
    _refuse("y_prob", scores, (scores >= 0) & (scores <= 1), "probabilities from 0 to 1")
    return scores


def as_weights(sample_weight: ArrayLike | None) -> Floats | None:
    """A copy with a mean of 1."""
    if sample_weight is None:
        return None
    weights = _numbers("sample_weight", sample_weight)
    _refuse("sample_weight", weights, np.isfinite(weights) & (weights >= 0), "finite and at least 0")
    if not (largest := float(weights.max())):
        raise InputError("sample_weight: every weight is zero.")
    weights = weights / largest
    weights *= len(weights) / weights.sum()
    return weights
