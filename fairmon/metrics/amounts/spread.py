"""The shape of an amount in each group, and limits on its mean that allow for skew and for tails not yet seen."""

from dataclasses import dataclass

import numpy as np

from fairmon.metrics.arrays import Floats, Ints, divide
from fairmon.metrics.intervals import Limits

# Under this share of the mean square, a variance is rounding error.
_ROUNDING = 1e-14
# A group's unseen rows may hold up to this many times the standard deviation that its peers have shown.
_MOST_UNSEEN = 1.5


@dataclass(frozen=True)
class Spread:
    """One quantity's weighted moments in each group, in the amount's units."""

    mean: Floats  # counted from the scale's origin
    deviation: Floats  # the standard deviation
    skewness: Floats
    kurtosis: Floats
    size: Floats  # the independent, equally weighted rows that it is worth
    error: Floats  # the standard error of the mean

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
        return cls(mean * unit, np.sqrt(variance) * unit, skewness, kurtosis, size, error * unit)

    def take(self, index: Ints) -> "Spread":
        return Spread(**{name: values[index] for name, values in vars(self).items()})

    def margins(self, whole: Ints, z: Floats | float, error: Floats | None = None) -> Limits:
        """How far the true mean may lie below and above the seen one. `whole` has the group that holds each one's peers.

        A mean is off mostly because rare large values have come too seldom, and then its standard error is too small
        as well. So each side allows for the variance that the missing values would bring, as Wilson's interval does.
        """
        error = self.error if error is None else error
        deviation = np.fmax(self.deviation, self.deviation[whole])
        found = []
        for side in (-1, 1):
            # The size of the values that make up the variance on this side, in standard deviations.
            jump = np.sqrt(self.kurtosis) + side * self.skewness
            jump = np.fmax(jump, jump[whole])
            found.append(tail_margin(error, deviation, jump, self.size, z))
        return found[0], found[1]

    def deviation_margins(self, z: Floats | float) -> Limits:
        """How far the true standard deviation may lie below and above the seen one, as shares of it."""
        error = np.sqrt((self.kurtosis - 1) / self.size)
        above = tail_margin(error, np.sqrt(self.kurtosis), 2 * np.sqrt(self.kurtosis), self.size, z)
        return 1 - np.sqrt((1 - z * error).clip(0)), np.sqrt(1 + above) - 1


def tail_margin(error: Floats, deviation: Floats, jump: Floats, size: Floats, z: Floats | float) -> Floats:
    """The m for which m² = z² (error² + m jump deviation / size).

    Values so rare that `size` rows would hardly hold one cannot carry much of the mean, which bounds the jump.
    """
    half = z * deviation * np.minimum(z * jump / size, _MOST_UNSEEN / np.sqrt(size)) / 2
    return np.asarray(half + np.hypot(half, z * error))
