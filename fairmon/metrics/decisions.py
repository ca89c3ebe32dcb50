"""From scores to decisions, and which labels a decision lets anyone see."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairmon.metrics.arrays import Bools


def highest_tie(threshold: float) -> float:
    """The highest score that is not above `threshold`.

    A float32 score of 0.3 is a little more than the double 0.3, yet it is at that threshold and not above it.
    """
    single = np.float32(threshold)
    return max(float(threshold), float(single)) if float(str(single)) == threshold else float(threshold)


def is_above(scores: NDArray[Any], threshold: float) -> Bools:
    """The threshold rule: where the decision is 1."""
    return np.asarray(scores, np.float64) > highest_tie(threshold)


def usable_labels(
    labels: NDArray[Any], decisions: NDArray[Any], labelled_decision: int | None, missing: float = np.nan
) -> NDArray[Any]:
    """Where only one decision gets labels, the few that the other gets, as from overrides, are no fair sample of it."""
    return labels if labelled_decision is None else np.where(decisions == labelled_decision, labels, missing)
