"""Scores that were given to the wrong classes, as when a list is in another order than `classes`."""

from math import log, sqrt
from typing import NamedTuple

import numpy as np

from fairmon.config.read_spec import ReadSpec
from fairmon.errors import InputError
from fairmon.metrics.arrays import Floats, Ints
from fairmon.text import listing

# Scores that say nothing of the labels are refused less often than this.
_RISK = 1e-3


class ScoresByLabel(NamedTuple):
    n: Ints  # true class
    total: Floats  # true class x scored class
    squares: Floats


def refuse_wrong_order(spec: ReadSpec, sums: ScoresByLabel) -> None:
    """Among all ways to pair scores with classes, calibrated scores covary most with the labels in their own."""
    if spec.score_of or not sums.n.any():
        return
    n, mean, own = sums.n[:, None], sums.total.sum(axis=0) / sums.n.sum(), np.arange(len(sums.n))
    covariance = sums.total - n * mean
    if (covariance.diagonal() >= covariance.max(axis=1)).all():
        return
    from scipy.optimize import linear_sum_assignment

    best = linear_sum_assignment(covariance, maximize=True)[1]
    moved = own[best != own]
    spread = np.maximum(sums.squares - 2 * mean * sums.total + n * mean**2, 0)
    gain = (covariance[moved, best[moved]] - covariance[moved, moved]).sum()
    most_error = sqrt(2 * (spread[moved, best[moved]] + spread[moved, moved]).sum())
    # The best of many orders gains something by chance alone.
    if gain <= most_error * sqrt(2 * (len(moved) * log(len(own)) - log(_RISK))) + 1e-9 * sums.n.sum():
        return
    pairs = listing((f"{spec.classes[k]!r} follows {spec.score_columns[best[k]]}" for k in moved), 6, str)
    order = f" The list seems to be in the order {listing((spec.classes[k] for k in best.argsort()), 30)}."
    raise InputError(
        f"The scores seem to be given to the wrong classes: in {spec.label!r}, {pairs}.{order if spec.score else ''} "
        'Pair them anew or, if they are paired rightly, say so with --score-of positive (score_of = "positive").'
    )
