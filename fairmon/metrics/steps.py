"""Where a mean steps up over time."""

import numpy as np

from fairmon.metrics.arrays import Floats, Ints


def sharpest_rise(period: Ints, values: Floats, weights: Floats) -> tuple[int, float]:
    """The period that starts the least-squares step up in `values`, and its z. There must be two periods or more."""
    share, mean = weights / weights.sum(), np.average(values, weights=weights)
    before, sum_before = (np.cumsum(np.bincount(period, x))[:-1] for x in (share, share * (values - mean)))
    fit = -sum_before / np.sqrt(before * (1 - before))
    error = np.linalg.norm(share * (values - mean))
    return int(fit.argmax()) + 1, float(fit.max() / error) if error else 0.0
