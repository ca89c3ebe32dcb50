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
    """The axes are cell, season or window, and feature. Each season's latest window is kept apart, to be taken back."""

    packed: Floats

    @classmethod
    def empty(cls, n_cells: int, n_seasons: int, n_features: int) -> "Seasons":
        return cls(np.zeros((n_cells, n_seasons, 2 + 2 * n_features)))

    def __len__(self) -> int:
        return int(self.packed.shape[1])

    @property
    def n_windows(self) -> Floats:
        """How many it has seen."""
        return self.packed[..., 0]

    @property
    def last_position(self) -> Floats:
        return self.packed[..., 1]

    @property
    def parts(self) -> list[Floats]:
        """The features of its latest window, and of those before."""
        return np.split(self.packed[..., 2:], 2, axis=-1)

    @property
    def sums(self) -> Floats:
        """Nothing has vouched for a season's first window, which may hold an outage. So the second replaces it."""
        latest, earlier = self.parts
        return latest + earlier * (self.n_windows > 2)[..., None]

    def add(self, season: int, position: int, features: Floats, cells: Bools) -> None:
        (latest, earlier), at = self.parts, (cells, season)
        earlier[at], latest[at] = Seasons(self.packed[at]).sums, features[cells]
        self.n_windows[at] += 1
        self.last_position[at] = position

    def take_back(self, chosen: Bools) -> None:
        """The latest window of some cells' seasons."""
        latest, earlier = self.parts
        latest[chosen], earlier[chosen], self.last_position[chosen] = earlier[chosen], 0, 0
        self.n_windows[chosen] -= 1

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
