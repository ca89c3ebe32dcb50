"""How well one binned feature reveals a group."""

import numpy as np

from fairmon.metrics.arrays import Bools, Floats, Ints

_PRIOR_ROWS = 20


def membership_by_bin(bin_of_row: Ints, is_member: Bools, weights: Floats) -> Floats:
    """For each row, the group's share of its bin. Rows that weigh nothing are held out, so their AUC is honest."""
    members, everyone = np.bincount(bin_of_row, weights * is_member), np.bincount(bin_of_row, weights)
    overall = members.sum() / everyone.sum()
    return np.asarray(((members + _PRIOR_ROWS * overall) / (everyone + _PRIOR_ROWS))[bin_of_row])
