"""How much ECCE can hide inside the score bins, whose totals are all that adds up over windows.

The running sum of residuals is known at the bins' edges. Between two edges it strays from the straight line by chance,
as a Brownian bridge does, and bends if residuals rise or fall with the score.
"""

import numpy as np

from fairmon.auditing.pooling.totals import GroupTotals
from fairmon.metrics.arrays import Floats, divide
from fairmon.metrics.means import LABELLED
from fairmon.metrics.totals import BIN_EDGES

# The chance that the running sum leaves its allowance in one bin, on one side.
_MISS = 0.01
# A slope b over evenly spread scores bends the sum by this, times b and their standard deviation.
_BEND = np.sqrt(12) / 8
_ROUNDING = 1e-11


def hidden_ecce(totals: GroupTotals, inflation: Floats, *, probabilities: bool = True) -> Floats:
    """For each group, the most by which the exact ECCE of its rows exceeds `totals.binned_ecce`."""
    weight = totals.bin_weight.sum(axis=1)
    if totals.bin_residual_squares is not None:
        # Amounts give no sign of a bend, so for them only chance is allowed for.
        variance = divide(totals.bin_residual_squares * inflation[:, None], weight[:, None] ** 2)
        return _beyond_the_edges(totals, variance, np.zeros(variance.shape))
    share, positive, score = (
        np.nan_to_num(divide(sums, weight[:, None]))
        for sums in (totals.bin_weight, totals.bin_positive, totals.bin_score)
    )
    rate, mean_score = np.nan_to_num(divide(positive, share)), np.nan_to_num(divide(score, share))
    squared_weight = totals.state_squares[:, LABELLED].sum(axis=1)
    variance = positive * (1 - rate) * (divide(squared_weight, weight**2) * inflation)[:, None]

    # Brier's score is exact. It differs from that of the bins only through the spread of scores inside them.
    binned_brier = (positive * (1 - mean_score) ** 2 + (share - positive) * mean_score**2).sum(axis=1)
    # Raw scores have no Brier score, so for them only chance is allowed for.
    brier_gap = divide(totals.brier_sums[:, 0], weight) - binned_brier if probabilities else np.nan
    spread = _variance_inside_bins(totals, share, mean_score)
    bend = share * np.nan_to_num(_BEND * divide(-(brier_gap + spread) / 2, np.sqrt(spread)))[:, None]
    has_one_score_a_bin = np.abs(brier_gap) <= _ROUNDING * binned_brier
    return np.where(has_one_score_a_bin, 0, _beyond_the_edges(totals, variance, bend))


def _beyond_the_edges(totals: GroupTotals, variance: Floats, bend: Floats) -> Floats:
    path = totals.residual_path
    middle, half_rise = (path[:, 1:] + path[:, :-1]) / 2, np.diff(path) / 2
    noise = np.sqrt(-np.log(_MISS) / 2 * variance.clip(0))
    # Residuals that rise with the score bend the sum downwards.
    highest = (middle + np.hypot(half_rise, noise + (-bend).clip(0))).max(axis=1)
    lowest = (middle - np.hypot(half_rise, noise + bend.clip(0))).min(axis=1)
    return np.asarray(np.nan_to_num(highest - lowest - totals.binned_ecce).clip(0))


def _variance_inside_bins(totals: GroupTotals, share: Floats, mean_score: Floats) -> Floats:
    """Of labelled scores. With unequal weights the totals do not give it, and scores are taken to fill their bins."""
    rows, weight, squares = (
        sums[:, LABELLED].sum(axis=1) for sums in (totals.state_rows, totals.state_weight, totals.state_squares)
    )
    exact = (share * mean_score * (1 - mean_score)).sum(axis=1) - divide(totals.forecast_variance, squares)
    first, second = (divide(totals.score_sums[:, k], totals.state_squares.sum(axis=1)) for k in (1, 2))
    filled = np.minimum(share @ np.diff(BIN_EDGES, prepend=0) ** 2 / 12, second - first**2)
    return np.asarray(np.where(np.isclose(rows * squares, weight**2, rtol=1e-9, atol=0), exact, filled).clip(0))
