"""The AUC with DeLong's variance (DeLong, DeLong and Clarke-Pearson 1988), for weighted rows."""

import numpy as np

from fairmon.metrics.arrays import Bools, Floats


def auc_with_influence(scores: Floats, is_positive: Bools, weights: Floats) -> tuple[float, Floats]:
    """The AUC, and each row's part in its error. Both classes must be there.

    Summed by person and squared, those parts add up to the variance. Their differences give a paired comparison's.
    """
    rank = np.unique(scores, return_inverse=True)[1]
    positive, negative = (mass / mass.sum() for mass in (weights * is_positive, weights * ~is_positive))

    def share_below(mass: Floats) -> Floats:
        at_rank = np.bincount(rank, mass)
        return np.asarray((at_rank.cumsum() - at_rank / 2)[rank])

    wins, losses = share_below(negative), 1 - share_below(positive)
    auc = float(positive @ wins)
    return auc, positive * (wins - auc) + negative * (losses - auc)
