"""The weekly pattern in a baseline: its rows at each day or hour of the week, which is called a season."""

from dataclasses import dataclass

import numpy as np

from fairmon.incidents.drift.rates import RateSums
from fairmon.incidents.drift.shares import Shares
from fairmon.incidents.drift.signal import ratio
from fairmon.metrics.arrays import Bools, Floats, Ints

SEASONS_OF_WINDOW = {"hour": 7 * 24, "day": 7}
# A season's difference from the whole baseline counts for nothing at this many standard errors, and fully far beyond.
_NOISE = 1.4


@dataclass(frozen=True)
class Seasons:
    """The axes are cell or group, season or window, and feature."""

    packed: Floats

    @classmethod
    def empty(cls, n_cells: int, n_seasons: int, n_features: int) -> "Seasons":
        return cls(np.zeros((n_cells, n_seasons, 1 + n_features)))

    def __len__(self) -> int:
        return int(self.packed.shape[-2])

    @property
    def n_windows(self) -> Floats:
        """How many it has seen."""
        return self.packed[..., 0]

    @property
    def sums(self) -> Floats:
        return self.packed[..., 1:]

    def add(self, season: int, features: Floats, cells: Bools) -> None:
        """Nothing has vouched for a season's first window, which may hold an outage. So the second replaces it."""
        self.sums[cells & (self.n_windows[:, season] == 1), season] = 0
        self.n_windows[cells, season] += 1
        self.sums[cells, season] += features[cells]

    def per_window(self, shares: Shares) -> Floats:
        """Weighted as one window, so that a cell with more weeks behind it weighs no more in a wider group."""
        return shares.reweighted(self.sums, 1 / np.maximum(self.n_windows - 1, 1))


def season_of(days: Floats, n_seasons: int) -> Ints:
    """`days` are the windows' starts, in days since a fixed date."""
    return np.asarray(np.round(days * n_seasons / 7).astype(np.int64) % n_seasons)


def seasonal_effect(shares: Shares, season: Floats, baseline: Floats) -> tuple[Floats, Floats]:
    """What a season adds to each share of its baseline, shrunk towards 0, and the variance of that over p (1 - p)."""
    share, usual = shares.of(season, baseline)
    n = RateSums(season).effective_rows[..., None]
    mean = (share + usual) / 2
    surprise = (n * (share - usual) ** 2 / np.maximum(mean * (1 - mean), 0.01)).max(axis=-1, keepdims=True)
    kept = 1 - _NOISE**2 / np.maximum(surprise, _NOISE**2)
    return kept * (share - usual), ratio(kept, n)
