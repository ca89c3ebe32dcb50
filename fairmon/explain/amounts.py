"""Means of amounts, whose long tails make a plain standard error too small."""

from collections.abc import Sequence

import numpy as np

from fairmon.explain.case import Case
from fairmon.explain.gaps import Gap, critical, standard_error
from fairmon.metrics.amounts.spread import Spread
from fairmon.metrics.arrays import Bools, Floats
from fairmon.metrics.intervals import Z95

# A margin grows faster than its z. So an error is a share of the margin at about the z that findings need.
_TESTS = 4
# In a search, this many of the most extreme values at each end count as the next one.
_TAMED = 3


def amount_gap(case: Case, values: Floats, sides: Sequence[Bools], weight: Floats | None, peers: Bools | None) -> Gap:
    """The mean on the first side, less that on any second.

    As in an audit, a side may lack the tail that its `peers` show. They are all the rows, unless they are given.
    """
    weight, strict = case.weight if weight is None else weight, critical(_TESTS)
    means = [float(np.average(values[side], weights=weight[side])) for side in sides]
    spread = _spread(case, values, weight, [*sides, np.ones(len(case), bool) if peers is None else peers])

    def margins(z: float) -> tuple[float, float]:
        below, above = (each[:-1] for each in spread.margins(np.full(len(sides) + 1, len(sides)), z))
        return float(np.hypot(below[0], above[1:].sum())), float(np.hypot(above[0], below[1:].sum()))

    own, other = means[0], sum(means[1:])
    return Gap(own, other, margins(strict)[own < other] / strict, margins(Z95))


def _spread(case: Case, values: Floats, weight: Floats, sets: Sequence[Bools]) -> Spread:
    """The last set is the peers."""
    unit = case.deviation(values) or 1.0
    scaled = (values - values.mean()) / unit
    sums, inflation = [], []
    for rows in sets:
        x, w = scaled[rows], weight[rows]
        powers = np.vander(x, 5, increasing=True)
        sums.append([*(w @ powers), *(w**2 @ powers[:, :3])])
        terms = w * (x - np.average(x, weights=w))
        inflation.append(standard_error(terms, case.person[rows]) ** 2 / (terms @ terms) if terms.any() else 1.0)
    # A few rows may not show how alike one person's amounts are.
    return Spread.of(np.array(sums), unit, np.maximum(inflation, inflation[-1]))


def tamed(values: Floats, chosen: Bools) -> tuple[Floats, Floats]:
    """For a search among the chosen rows: values that no freak amount leads, and a variance for each.

    Half of that is the row's own, so one large value is no evidence. Half is shared, so a lack of them is little.
    """
    ordered = np.sort(values[chosen])
    clipped = values.clip(ordered[_TAMED], ordered[-1 - _TAMED])
    squares = (clipped - clipped[chosen].mean()) ** 2
    return clipped, (squares + squares[chosen].mean()) / 2 + 1e-12 * np.mean(clipped[chosen] ** 2)
