"""One rate's sums, and the independent rows that they are worth."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairmon.incidents.drift.block import Block
from fairmon.incidents.drift.signal import ratio, row_worth, unusual_weights
from fairmon.metrics.arrays import Floats
from fairmon.metrics.means import DEFINITIONS

COLUMNS = ("state_weight", "state_squares", "state_rows")
_WEIGHT, _HITS, _SQUARES, _HIT_SQUARES, _ROWS, _INFLATED = range(6)
N_FEATURES = 6


def rate_features(block: Block, metric: str, *, complement: bool = False, also: tuple[str, ...] = ()) -> Floats:
    """Cell x window x feature. Returning people count as they do for `metric` or `also`, whichever is worse."""
    _, counted, over = DEFINITIONS[metric]
    hits = [state for state in over if (state in counted) != complement]
    weight, squares, rows = (block.columns[name] for name in COLUMNS)
    sums = [weight[..., over], weight[..., hits], squares[..., over], squares[..., hits], rows[..., over]]
    totals = [values.sum(axis=2) for values in sums]
    return np.stack([*totals, block.inflated(totals[0], metric, *also)], axis=2)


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
    def rows(self) -> Floats:
        return self.sums[..., _ROWS]

    @cached_property
    def rate(self) -> Floats:
        return ratio(self.sums[..., _HITS], self.weight).clip(0, 1)

    @cached_property
    def worth(self) -> Floats:
        rate, squares, hit_squares = self.rate, self.squares, self.sums[..., _HIT_SQUARES]
        error_squares = hit_squares * (1 - rate) ** 2 + (squares - hit_squares) * rate**2
        return row_worth(self.weight, squares, self.rows, self.weight * rate * (1 - rate), error_squares)

    @property
    def rows_per_weight(self) -> Floats:
        """Independent rows, that is."""
        return ratio(self.weight, self.worth * self.sums[..., _INFLATED])

    def noise_beside(self, usual: "RateSums") -> Floats:
        return unusual_weights(self.weight, self.squares, usual.worth)
