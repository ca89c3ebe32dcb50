"""The shape of an amount in each group, and limits on its mean that allow for skew and for tails not yet seen."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fairmon.metrics.arrays import Floats, Ints, divide
from fairmon.metrics.groups import Groups
from fairmon.metrics.intervals import Limits

# Under this share of the mean square, a variance is rounding error.
_ROUNDING = 1e-14
# A group's unseen rows may hold up to this many times the standard deviation that its peers have shown.
_MOST_UNSEEN = 1.5
# However heavy a tail looks, the true variance is taken to be at most this many times the seen one,
_MOST_VARIANCE = 25
# and however light, rows may have missed three of their number that lie ten standard deviations out.
_UNSEEN_ROWS, _UNSEEN_DISTANCE = 3, 10


class Tail(NamedTuple):
    """The rare large values on one side of a mean, as the group or its peers have shown them."""

    deviation: Floats
    jump: Floats  # their size, in standard deviations
    size: Floats

    def unseen(self, z: Floats | float) -> Floats:
        """What they could add to the mean of a group that has shown none. The rarest can carry only so much of it."""
        return np.asarray(z * self.deviation * np.minimum(z * self.jump / self.size, _MOST_UNSEEN / np.sqrt(self.size)))


class DeviationDoubt(NamedTuple):
    """What says how well a standard deviation is known. Gaps between groups would hide a heavy tail inside them."""

    kurtosis: Floats
    within: Floats  # the share of the variance that is inside groups
    kurtosis_within: Floats
    size: Floats

    def take(self, index: Ints) -> "DeviationDoubt":
        return DeviationDoubt(*(values[index] for values in self))

    def margins(self, z: Floats | float) -> Limits:
        """How far the true one may lie below and above the seen one, as shares of it."""
        least = (1 - z * np.sqrt((self.kurtosis - 1) / self.size)).clip(0)
        inside = 1 + self.within * (_most_variance(self.kurtosis_within, self.size, z) - 1)
        # Under a tail that already looks heavy, the unseen rows lie further out.
        unseen = _UNSEEN_ROWS * _UNSEEN_DISTANCE**2 * np.log(self.kurtosis_within).clip(1) / self.size
        most = np.maximum(inside, _most_variance(self.kurtosis, self.size, z)) * (1 + unseen)
        return 1 - np.sqrt(least), np.sqrt(most) - 1


@dataclass(frozen=True)
class Spread:
    """One quantity's weighted moments in each group, in the amount's units."""

    mean: Floats  # counted from the scale's origin
    deviation: Floats  # the standard deviation
    skewness: Floats
    kurtosis: Floats
    size: Floats  # the independent, equally weighted rows that it is worth
    error: Floats  # the standard error of the mean
    weight: Floats

    @classmethod
    def of(cls, sums: Floats, unit: float, inflation: Floats | float = 1.0) -> "Spread":
        """From group x POWERS."""
        weight, squares, twice_weighted, twice_squared = sums[:, [0, 5, 6, 7]].T
        mean, second, third, fourth = divide(sums[:, 1:5].T, weight)
        variance = second - mean**2
        variance = np.where(variance <= _ROUNDING * second, 0, variance)
        size = divide(weight**2, squares) / inflation
        central_third = third - 3 * mean * second + 2 * mean**3
        central_fourth = fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4
        kurtosis = np.nan_to_num(divide(central_fourth, variance**2)).clip(1, np.fmax(size * inflation, 1))
        skewness = np.nan_to_num(divide(central_third, variance**1.5)).clip(-(kurtosis**0.5), kurtosis**0.5)
        scatter = np.maximum(twice_squared - 2 * mean * twice_weighted + mean**2 * squares, 0) * (variance > 0)
        error = np.sqrt(divide(scatter, weight**2) * inflation)
        return cls(mean * unit, np.sqrt(variance) * unit, skewness, kurtosis, size, error * unit, weight)

    @property
    def unseen_shift(self) -> Floats:
        """How far the mean would move if the rows had missed a few that lie far out."""
        return divide(_UNSEEN_ROWS * _UNSEEN_DISTANCE * self.deviation, self.size)

    def tail(self, whole: Ints, side: int) -> Tail:
        """Above the mean (1) or below it (-1). `whole` has the group that holds each one's peers."""
        jump = np.sqrt(self.kurtosis) + side * self.skewness
        # The peers' rows may lack the largest values too.
        of_peers = self.deviation * np.sqrt(_most_variance(self.kurtosis, self.size, 1).clip(max=_MOST_UNSEEN**2))
        return Tail(np.fmax(self.deviation, of_peers[whole]), np.fmax(jump, jump[whole]), self.size)

    def margins(self, whole: Ints, z: Floats | float, error: Floats | None = None) -> Limits:
        """How far the true mean may lie below and above the seen one."""
        error = self.error if error is None else error
        below, above = (tail_margin(error, self.tail(whole, side).unseen(z), z) for side in (-1, 1))
        return below, above

    def deviation_doubt(self, groups: Groups) -> DeviationDoubt:
        """For each group, about the standard deviation of all its peers together."""
        whole, peer_set, weight = groups.whole, groups.peer_set, np.nan_to_num(self.weight)
        variance = np.nan_to_num(divide(self.deviation, self.deviation[whole])) ** 2
        share = np.nan_to_num(divide(weight, weight[whole]))
        within, fourth = (np.bincount(peer_set, share * x)[peer_set] for x in (variance, variance**2 * self.kurtosis))
        kurtosis = np.fmax(divide(fourth, within**2), 1)
        return DeviationDoubt(self.kurtosis[whole], within.astype(np.float64), kurtosis, self.size[whole])


def _most_variance(kurtosis: Floats, size: Floats, z: Floats | float) -> Floats:
    """How many times the seen variance the true one may be. The heavier the seen tail, the more lies beyond it."""
    error = np.sqrt((kurtosis - 1) / size)
    return np.asarray(np.fmin(np.maximum(1 - z * error, 1e-3) ** -np.log(kurtosis).clip(1), _MOST_VARIANCE))


def tail_margin(error: Floats, unseen: Floats, z: Floats | float) -> Floats:
    """The m for which m² = z² error² + m unseen.

    A mean is off mostly because rare large values have come too seldom, and then its standard error is too small as
    well. So the margin allows for the variance that the missing values would bring, as Wilson's interval does.
    """
    return np.asarray(unseen / 2 + np.hypot(unseen / 2, z * error))
