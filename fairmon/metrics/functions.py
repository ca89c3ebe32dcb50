"""The calibration metrics as functions of plain arrays."""

import numpy as np
from numpy.typing import ArrayLike

from fairmon.metrics import estimates
from fairmon.metrics.curves import Curves, whole_stretch
from fairmon.metrics.inputs import as_labels, as_probabilities, as_weights, check_aligned
from fairmon.metrics.stretches import Stretches, pack


def _curves(y_true: ArrayLike, y_prob: ArrayLike, sample_weight: ArrayLike | None) -> Curves:
    check_aligned({"y_true": y_true, "y_prob": y_prob, "sample_weight": sample_weight})
    keys = pack(as_probabilities(y_prob), as_labels(y_true))
    return Curves.of(whole_stretch(keys, as_weights(sample_weight)))


def ecce(y_true: ArrayLike, y_prob: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """The range of the cumulative residual over scores (Arrieta-Ibarra et al. 2022)."""
    return float(_curves(y_true, y_prob, sample_weight).ecce[0])


def ecce_mad(y_true: ArrayLike, y_prob: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """The largest absolute cumulative residual over scores."""
    return float(_curves(y_true, y_prob, sample_weight).ecce_mad[0])


def ecce_pvalue(y_true: ArrayLike, y_prob: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """The large-sample p-value of ECCE under perfect calibration, for independent rows."""
    error = _curves(y_true, y_prob, sample_weight).ecce
    scores, weights = as_probabilities(y_prob), as_weights(sample_weight)
    variance = np.sum(scores * (1 - scores) * (1 if weights is None else weights**2))
    return float(estimates.ecce_pvalue(error, np.sqrt([variance]) / len(scores))[0])


def kce(y_true: ArrayLike, y_prob: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Kernel calibration error with the Laplace kernel (Blasiok et al. 2023), with no sampling."""
    return float(_curves(y_true, y_prob, sample_weight).kce[0])


def msce(y_true: ArrayLike, y_prob: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Monotonic sweep calibration error, L2 (Roelofs et al. 2022)."""
    return float(_curves(y_true, y_prob, sample_weight).msce[0])
