"""Tests of one group's selection rate against a reference's. Counts are whole numbers, so comparisons are exact."""

from fractions import Fraction
from math import ceil, erfc, sqrt
from typing import NamedTuple

import numpy as np

FOUR_FIFTHS = Fraction(4, 5)
# A category with less of the data is small.
SMALL_SHARE = Fraction(2, 100)


class Selected(NamedTuple):
    chosen: int
    of: int

    @property
    def rate(self) -> Fraction:
        return Fraction(self.chosen, self.of)


def z_score(group: Selected, reference: Selected) -> float | None:
    """The pooled two-proportion test. Undefined when both groups get one and the same decision."""
    pooled = _pooled(group, reference)
    variance = pooled * (1 - pooled) * (Fraction(1, group.of) + Fraction(1, reference.of))
    return float(group.rate - reference.rate) / sqrt(variance) if variance else None


def two_sided(z: float) -> float:
    return erfc(abs(z) / sqrt(2))


def fisher_pvalue(group: Selected, reference: Selected) -> float:
    """Two-sided: the chance of any table with these totals that is no likelier than this one."""
    chosen, pooled = group.chosen + reference.chosen, _pooled(group, reference)
    # Further from the mean than this, a chance is too small for a float.
    mean, reach = int(group.of * pooled), int(40 * sqrt(min(group.of, reference.of) * pooled * (1 - pooled))) + 400
    least, most = max(0, chosen - reference.of, mean - reach), min(group.of, chosen, mean + reach)
    if not least <= group.chosen <= most:
        return 0.0
    k = np.arange(least, most, dtype=float)
    steps = np.log((group.of - k) * (chosen - k) / ((k + 1) * (reference.of - chosen + k + 1)))
    log_chance = np.cumsum(np.append(0, steps))
    chance = np.exp(log_chance - log_chance.max())
    return float(chance[log_chance <= log_chance[group.chosen - least] + 1e-9].sum() / chance.sum())


def flips(group: Selected, reference: Selected) -> bool:
    """Whether selecting one of the group in place of one of the reference would put the group ahead."""
    return Fraction(group.chosen + 1, group.of) > Fraction(reference.chosen - 1, reference.of)


def shortfall(group: Selected, reference: Selected) -> float:
    """How many of the two groups' selections would have to move to the group for equal rates."""
    return max(float(group.of * _pooled(group, reference) - group.chosen), 0.0)


def shortfall_to_four_fifths(group: Selected, reference: Selected) -> int:
    """How many more the group needs, if the reference keeps its own."""
    return max(ceil(FOUR_FIFTHS * reference.rate * group.of) - group.chosen, 0)


def _pooled(group: Selected, reference: Selected) -> Fraction:
    return Fraction(group.chosen + reference.chosen, group.of + reference.of)
