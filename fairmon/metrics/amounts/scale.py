"""What sums of amounts are taken against. Sums add up only if they share a scale, and no exact figure depends on it."""

from dataclasses import dataclass
from math import floor, frexp, log10

import numpy as np

from fairmon.metrics.arrays import Floats, Ints
from fairmon.metrics.totals import BIN_EDGES

# The quantiles of scores that a scale is made from. They give as many bins as probabilities have.
LEVELS: Floats = BIN_EDGES[:-1]


@dataclass(frozen=True)
class AmountScale:
    """An amount is summed as (amount - origin) / unit, so that its powers neither cancel nor overflow."""

    origin: float
    unit: float  # a power of two
    # The upper edges of score bins, each inside its bin. Some may be equal. The last bin has none.
    edges: tuple[float, ...]

    @classmethod
    def of(cls, scores: Floats) -> "AmountScale":
        ordered = np.sort(scores) if len(scores) else np.zeros(1)
        return cls.of_quantiles(ordered[(LEVELS * len(ordered)).astype(np.intp)])

    @classmethod
    def of_quantiles(cls, quantiles: Floats) -> "AmountScale":
        """From the scores at LEVELS. All is rounded, so that it reads well and is nobody's own amount."""
        low, high = float(quantiles[3]), float(quantiles[-4])
        spread = high - low or float(np.ptp(quantiles)) or abs(high) or 1.0
        # From the end that is nearest zero, a segment of small amounts keeps its digits beside one of large amounts.
        origin = round(min(max(low, 0.0), high), -floor(log10(spread)) - 1) + 0.0
        edges = (float(f"{origin + float(f'{each - origin:.3g}'):.15g}") for each in quantiles.tolist())
        return cls(origin, 2.0 ** frexp(spread)[1], tuple(edges))

    def scaled(self, amounts: Floats) -> Floats:
        return (amounts - self.origin) * (1 / self.unit)

    def amounts(self, scaled: Floats) -> Floats:
        return self.origin + scaled * self.unit

    def bin_of(self, scores: Floats) -> Ints:
        """Counting the edges below is four times as fast as a binary search, whose branches cannot be foreseen."""
        below = np.zeros(len(scores), np.uint8)
        for edge in self.edges:
            below += (scores > edge).view(np.uint8)
        return below.astype(np.int64)
