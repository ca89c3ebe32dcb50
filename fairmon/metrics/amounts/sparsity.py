"""Amounts that vary in so few rows that nothing shows how far they can stray."""

import numpy as np

from fairmon.metrics.amounts.spread import Spread
from fairmon.metrics.arrays import Bools, Floats, divide
from fairmon.metrics.groups import Groups
from fairmon.metrics.kernel import Measurement

# Fewer rows than this too often hold none of an event that comes to one in a hundred.
_SMALL_AUDIT = 300
_FEWEST_VARYING, _FEWEST_EVENTS = 3, 5


def are_sparse(measured: Measurement, *, with_labels: bool) -> Bools:
    """For each group, from the rows of all its peers together."""
    amounts, groups = measured.amounts, measured.groups
    assert amounts is not None
    found = _barely_vary(amounts.scores, groups)
    if with_labels:
        has_few_events = _has_few_events(amounts.labels, measured.means["mean_label"].value)
        found |= _barely_vary(amounts.labels, groups) | has_few_events[groups.whole]
    return found


def _barely_vary(spread: Spread, groups: Groups) -> Bools:
    """A small audit in which nearly everyone has their group's usual amount, however the groups differ."""
    doubt = spread.deviation_doubt(groups)
    varying = np.where(doubt.within > 0, doubt.size / doubt.kurtosis_within, 0)
    found = (doubt.size < _SMALL_AUDIT) & (varying < _FEWEST_VARYING)
    # Everyone's amounts may vary only because the groups' usual ones differ.
    varying_groups = np.bincount(groups.whole, ~found & ~groups.is_whole, len(groups))
    return np.asarray(found | (groups.is_whole & (varying_groups == 0) & (doubt.size < _SMALL_AUDIT)))


def _has_few_events(spread: Spread, mean: Floats) -> Bools:
    """Amounts of one sign, whose total is worth a few equal ones. Then one more could be larger than all of them."""
    root = np.hypot(mean, spread.deviation)
    m, d = divide(mean, root), divide(spread.deviation, root)
    # If all have one sign, the mean times the mean cube is at least the mean square, squared. Amounts that lie on both
    # sides of 0 fall far short of that.
    has_one_sign = m * (m**3 + 3 * m * d**2 + d**3 * spread.skewness) > 0.5
    return np.asarray(has_one_sign & (spread.size * m**2 < _FEWEST_EVENTS))
