"""The calibration metrics as functions of plain arrays."""

import numpy as np
from numpy.typing import ArrayLike

from fairmon.metrics.arrays import Floats, Keys
from fairmon.metrics.curves import Curves, sorted_blocks, walk_blocks
from fairmon.metrics.inputs import as_probabilities, as_weights, check_aligned, is_positive
from fairmon.metrics.stretches import pack, residual_extremes


def _blocks(
    y_true: ArrayLike, y_prob: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[list[tuple[Keys, Floats | None]], int]:
    """The rows in score order, and their number, which is also their total weight."""
    check_aligned({"y_true": y_true, "y_prob": y_prob, "sample_weight": sample_weight})
    keys = pack(as_probabilities(y_prob), is_positive(y_true))
    return sorted_blocks(keys, as_weights(sample_weight)), len(keys)


def ecce(y_true: ArrayLike, y_prob: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """The range of the cumulative residual over scores (Arrieta-Ibarra et al. 2022)."""
    blocks, total = _blocks(y_true, y_prob, sample_weight)
    highest, lowest = residual_extremes(blocks)
    return float(highest - lowest) / total


def ecce_mad(y_true: ArrayLike, y_prob: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """The largest absolute cumulative residual over scores."""
    blocks, total = _blocks(y_true, y_prob, sample_weight)
    return float(max(map(abs, residual_extremes(blocks)))) / total


def ecce_pvalue(y_true: ArrayLike, y_prob: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """The large-sample p-value of ECCE under perfect calibration, for independent rows."""
    from fairmon.metrics import estimates  # it loads SciPy, which the other metrics do without

    error = ecce(y_true, y_prob, sample_weight)
    scores, weights = as_probabilities(y_prob), as_weights(sample_weight)
    variance = np.sum(scores * (1 - scores) * (1 if weights is None else weights**2))
    return float(estimates.ecce_pvalue(np.array([error]), np.sqrt([variance]) / len(scores))[0])


def kce(y_true: ArrayLike, y_prob: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Kernel calibration error with the Laplace kernel (Blasiok et al. 2023), with no sampling."""
    blocks, total = _blocks(y_true, y_prob, sample_weight)
    return float(walk_blocks(blocks, 0, total).kce[0])


def msce(y_true: ArrayLike, y_prob: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Monotonic sweep calibration error, L2 (Roelofs et al. 2022)."""
    blocks, total = _blocks(y_true, y_prob, sample_weight)
    return float(Curves.of(walk_blocks(blocks, 0, total)).msce[0])
