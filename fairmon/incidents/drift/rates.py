"""One rate's sums, and the independent rows that they amount to."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairmon.incidents.drift.block import WindowBlock
from fairmon.incidents.drift.signal import excess_weight_variance, ratio, weight_per_effective_row
from fairmon.metrics.arrays import Floats
from fairmon.metrics.means import DEFINITIONS

LISTS = ("state_weight", "state_squares", "state_rows")
_WEIGHT, _HITS, _SQUARES, _HIT_SQUARES, _ROWS, _INFLATED = range(6)
N_FEATURES = 6
# The power of the rows' weights in each feature.
WEIGHT_POWERS = (1, 1, 2, 2, 0, 1)


def rate_features(block: WindowBlock, metric: str, *, complement: bool = False, also: tuple[str, ...] = ()) -> Floats:
    """Cell x window x feature. Returning people count as they do for `metric` or `also`, whichever is worse."""
    _, counted, over = DEFINITIONS[metric]
    hits = [state for state in over if (state in counted) != complement]
    weight, squares, rows = block.totals.state_weight, block.totals.state_squares, block.totals.state_rows
    sums = [weight[..., over], weight[..., hits], squares[..., over], squares[..., hits], rows[..., over]]
    totals = [values.sum(axis=2) for values in sums]
    return np.stack([*totals, block.inflated(totals[0], metric, *also)], axis=2)


def with_rate(features: Floats, rate: Floats) -> Floats:
    """The same rows, had they had this rate."""
    changed = features.copy()
    changed[..., _HITS], changed[..., _HIT_SQUARES] = rate * features[..., _WEIGHT], rate * features[..., _SQUARES]
    return changed


def with_squares(features: Floats, squares: Floats, hit_squares: Floats) -> Floats:
    changed = features.copy()
    changed[..., _SQUARES], changed[..., _HIT_SQUARES] = squares, hit_squares
    return changed


@dataclass(frozen=True)
class RateSums:
    """Rate features of groups, of which the first is everyone."""

    sums: Floats

    @property
    def weight(self) -> Floats:
        return self.sums[..., _WEIGHT]

    @property
    def squares(self) -> Floats:
        return self.sums[..., _SQUARES]

    @property
    def hits(self) -> Floats:
        return self.sums[..., _HITS]

    @property
    def hit_squares(self) -> Floats:
        return self.sums[..., _HIT_SQUARES]

    @property
    def inflation(self) -> Floats:
        """By returning people."""
        return ratio(self.sums[..., _INFLATED], self.weight).clip(1)

    @property
    def rows(self) -> Floats:
        return self.sums[..., _ROWS]

    @cached_property
    def rate(self) -> Floats:
        return ratio(self.sums[..., _HITS], self.weight).clip(0, 1)

    @cached_property
    def weight_per_row(self) -> Floats:
        """Per effective row, before returning people are allowed for."""
        rate, squares, hit_squares = self.rate, self.squares, self.sums[..., _HIT_SQUARES]
        error_squares = hit_squares * (1 - rate) ** 2 + (squares - hit_squares) * rate**2
        return weight_per_effective_row(self.weight, squares, self.rows, self.weight * rate * (1 - rate), error_squares)

    @property
    def effective_rows(self) -> Floats:
        return self.weight * self.rows_per_weight

    @cached_property
    def rows_per_weight(self) -> Floats:
        """Effective rows, that is."""
        return ratio(self.weight, self.weight_per_row * self.sums[..., _INFLATED])

    def variance_factor(self, usual: "RateSums") -> Floats:
        return excess_weight_variance(self.weight, self.squares, usual.weight_per_row)
