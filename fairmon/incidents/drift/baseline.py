"""How each cell's baseline of prediction_shift is gathered.

It takes the cell's first rows, for `watch.baseline`. If they are few, it goes on taking rows until it is full. Those
join it one period at a time, and only if they agree with it, so that a new fault does not become part of it.
"""

from dataclasses import dataclass, replace

import numpy as np

from fairmon.incidents.baselines import FEWEST_BASELINE_ROWS
from fairmon.incidents.drift.rates import RateSums
from fairmon.incidents.drift.shares import Shares
from fairmon.incidents.drift.signal import ratio
from fairmon.metrics.arrays import Bools, Floats

_FULL_ROWS = 400
# A window with this many times the rows of a baseline that is not full is the launch, and what came before was a trial.
LAUNCH_FACTOR, _FEWEST_LAUNCH_ROWS = 1.5, 20
_N_SCALARS = 3


@dataclass(frozen=True)
class Baselines:
    """The first axis runs over cells. Ages are in days."""

    age: Floats
    pending_age: Floats
    scale: Floats  # of the weights in `sums`, so that one which covers more time weighs no more in a wider group's
    sums: Floats  # the signal's features
    pending: Floats  # likewise, for the rows that have yet to join
    first_day: Floats  # likewise, for the rows of its first day

    @staticmethod
    def packed_length(n_features: int) -> int:
        return _N_SCALARS + 3 * n_features

    @classmethod
    def unpacked(cls, packed: Floats) -> "Baselines":
        """Its fields are views of the last axis."""
        scalars = np.moveaxis(packed[..., :_N_SCALARS], -1, 0)
        return cls(*scalars, *np.split(packed[..., _N_SCALARS:], 3, axis=-1))

    def packed(self) -> Floats:
        return np.column_stack([self.age, self.pending_age, self.scale, self.sums, self.pending, self.first_day])

    @property
    def rows(self) -> Floats:
        return RateSums(self.sums).rows

    def are_open(self, period: float) -> Bools:
        return (self.age < period) | (self.rows < _FULL_ROWS)

    def restarts(self) -> Bools:
        """Where the second axis runs over windows: whether each step from one to the next began a baseline."""
        return np.asarray((self.rows[:, :-1] == 0) | (np.diff(self.age) <= 0) & (np.diff(self.rows) != 0))

    def taking(self, features: Floats, days: float, is_taken: Bools, period: float, shares: Shares) -> "Baselines":
        """After one more window, which is `days` after the last."""
        so_far = self.rows + RateSums(self.pending).rows
        n_new = RateSums(features).rows
        has_jumped = (so_far > 0) & (so_far < _FULL_ROWS) & (n_new > LAUNCH_FACTOR * so_far + _FEWEST_LAUNCH_ROWS)
        # Where most of the traffic has jumped, a small cell's has too, whatever chance made of it.
        is_launch = has_jumped | (so_far < _FULL_ROWS) & (n_new @ has_jumped > n_new.sum() / 2)
        keeps = ~(is_taken & (is_launch | (so_far == 0)))
        age, sums, rows = self.age * keeps, self.sums * keeps[:, None], self.rows * keeps
        pending_age = (self.pending_age * keeps + days) * is_taken
        pending = (self.pending * keeps[:, None] + features) * is_taken[:, None]

        n_pending = RateSums(pending).rows
        makes_enough = (rows < FEWEST_BASELINE_ROWS) & (rows + n_pending >= FEWEST_BASELINE_ROWS)
        is_due = (age < period) | (pending_age >= period) | (n_pending >= _FULL_ROWS) | makes_enough
        joins = is_due.copy()
        if (is_late := is_due & (age >= period) & (rows >= FEWEST_BASELINE_ROWS)).any():
            joins[is_late] = shares.agree(pending[is_late], sums[is_late])
        scale = np.where(rows > 0, self.scale, 1.0)
        return Baselines(
            age=age + pending_age * joins,
            pending_age=pending_age * ~is_due,
            scale=scale,
            sums=sums + shares.reweighted(pending, scale) * joins[:, None],
            pending=pending * ~is_due[:, None],
            first_day=self.first_day * keeps[:, None] + features * (is_taken & (age < 1 - 1e-6))[:, None],
        )

    def covering(self, days: float, shares: Shares) -> "Baselines":
        """Scaled down to this many days' weight, where they cover more."""
        scale = 1 / np.maximum(self.age / days, 1)
        return replace(self, scale=scale, sums=shares.reweighted(self.sums, ratio(scale, self.scale)))
