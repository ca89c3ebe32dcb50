"""The calibration error that is allowed unless the user says otherwise."""

import numpy as np

from fairmon.metrics.arrays import Floats

LARGEST_DEFAULT_TOLERANCE = 0.02
# For amounts, it is this share of the outcome's standard deviation.
DEFAULT_SHARE_OF_DEVIATION = 0.05


def default_tolerance(outcome_rate: Floats, mean_score: Floats) -> Floats:
    """A tenth of the rarer outcome's share, and 0.02 at most. With one class, the mean score stands in."""
    share = np.where((outcome_rate > 0) & (outcome_rate < 1), outcome_rate, mean_score)
    return np.asarray(np.fmin(LARGEST_DEFAULT_TOLERANCE, np.minimum(share, 1 - share) / 10))
