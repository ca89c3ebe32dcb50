"""What a blend with shallow trees saves in log loss and accuracy, for the booster's correction to spend."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit

from fairmon.interventions.base import TrainingRows
from fairmon.metrics.arrays import Floats


@dataclass(frozen=True)
class Blend:
    share: float  # of the shallow trees in the log-odds
    savings: Floats  # in log loss and in accuracy


def best_blend(rows: TrainingRows, plain: Floats, shallow: Floats) -> Blend | None:
    """The mix of two models' log-odds with the lowest log loss on held-out rows, if they show a gain."""
    held = rows.held_out
    plain, change, labels = plain[held], (shallow - plain)[held], rows.labels[held]
    weights = rows.weights[held] / rows.weights[held].sum()

    def gains(share: float) -> Floats:
        return np.asarray(np.logaddexp(0, plain) - np.logaddexp(0, plain + share * change) + labels * share * change)

    share = float(minimize_scalar(lambda share: -weights @ gains(share), bounds=(0, 1), options={"xatol": 0.01}).x)
    gain = weights @ gains(share)
    # Part of the gain may be luck, and spending that would break the user's limits. So a standard error is kept back.
    safe_gain = gain - np.linalg.norm(weights * (gains(share) - gain))
    if safe_gain <= 0:
        return None
    # Labels show so small a gain in accuracy too roughly, so it is the gain if the blend's scores are right.
    blend = plain + share * change
    accuracy = weights @ (((blend > 0) != (plain > 0)) * np.abs(2 * expit(blend) - 1))
    return Blend(share, np.array([gain, accuracy]) * safe_gain / gain)
