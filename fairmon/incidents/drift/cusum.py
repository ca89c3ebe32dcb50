"""CUSUMs of log-likelihood ratios: one for each size of drift, stream and group."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairmon.metrics.arrays import Bools, Floats, Ints

CusumLevels = NDArray[np.float32]
# The largest change in log odds that a CUSUM is tuned to. The bound in `evidence` holds up to here.
_LARGEST_TILT = 1.5


@dataclass(frozen=True)
class WindowStatistics:
    """How far each window lies beyond the tolerance. Arrays are group x window x stream, in effective rows.

    A stream is one way to be beyond it, such as "outcomes above the scores in the top third of scores".
    """

    excess: Floats  # has a mean of 0 or less within the tolerance
    variance: Floats  # of the excess, at the tolerance
    skew: Floats  # its third cumulant over its variance, from -1 to 1
    usual_variance: Floats  # in a recent window
    exposure: Floats  # what a gap of 1 would add to the excess
    allowance: Floats  # what the tolerance takes from the excess

    @classmethod
    def joined(cls, parts: list["WindowStatistics"]) -> "WindowStatistics":
        """With the streams of all the parts."""
        return cls(**{name: np.concatenate([vars(part)[name] for part in parts], axis=2) for name in vars(parts[0])})

    def take(self, index: Any) -> "WindowStatistics":
        return type(self)(**{name: values[index] for name, values in vars(self).items()})

    def replaced_where(self, chosen: Bools, other: "WindowStatistics") -> "WindowStatistics":
        """`chosen` is group x window."""
        mixed = {name: np.where(chosen[..., None], vars(other)[name], values) for name, values in vars(self).items()}
        return type(self)(**mixed)


@dataclass(frozen=True)
class AmountStatistics(WindowStatistics):
    """One amount can be of any size, so a window's evidence allows for the variance that its largest ones bring."""

    surplus: Floats  # how much more variance the window's own rows show than `variance`


def evidence(statistics: WindowStatistics, sizes: Floats) -> CusumLevels:
    """Window x size x stream x group: the log-likelihood ratio of each size of drift against the tolerance.

    A size is in standard deviations of a usual window. The polynomial bounds the cumulant function of a sum of
    0/1 outcomes from above, so rare outcomes do not look more surprising than they are.
    """
    excess, variance, skew, usual = (
        _by_window(np.broadcast_to(values, statistics.excess.shape))
        for values in (statistics.excess, statistics.variance, statistics.skew, statistics.usual_variance)
    )
    tilt = tilts(sizes.astype(np.float32)[:, None, None], usual)
    if isinstance(statistics, AmountStatistics):
        # This cancels the skew to first order, and leaves a single amount worth √3 at most. To shrink what speaks
        # against a gap too would bias the sum of skewed amounts towards one.
        excess = excess / np.sqrt(1 + tilt**2 * (_by_window(statistics.surplus) * (excess > 0) / 3))
    # tilt * (excess - variance * tilt / 2 * (1 + skew * tilt / 3 + tilt² / 8)), in place
    ratio: CusumLevels = tilt * (variance / -16)
    for term in (variance * skew / -6, variance / -2, excess):
        ratio += term
        ratio *= tilt
    return ratio


def tilts(sizes: NDArray[Any], usual_variance: NDArray[Any]) -> NDArray[Any]:
    """The change in log odds that moves a usual window by each size."""
    tilt: NDArray[Any] = sizes / np.sqrt(usual_variance + 1e-12)
    np.minimum(tilt, _LARGEST_TILT, out=tilt)
    return tilt


def group_margins(levels: CusumLevels, thresholds: Floats, tiers: Ints) -> Floats:
    """Window x group: how far the highest of a group's levels is above its threshold."""
    highest = [levels[:, :, tiers == tier].max(axis=2) for tier in range(thresholds.shape[2])]
    return np.asarray((np.stack(highest, axis=2) - thresholds).max(axis=(1, 2)))


def _by_window(values: NDArray[Any]) -> CusumLevels:
    return np.ascontiguousarray(values.transpose(1, 2, 0), np.float32)[:, None]


@dataclass
class Cusum:
    """Arrays are size x stream x group."""

    level: CusumLevels
    since: NDArray[np.int32]  # the window at which the level began its rise from 0

    @classmethod
    def empty(cls, *shape: int) -> "Cusum":
        return cls(np.zeros(shape, np.float32), np.zeros(shape, np.int32))

    def copy(self) -> "Cusum":
        return Cusum(self.level.copy(), self.since.copy())

    def set_to(self, other: "Cusum", groups: Bools | slice = slice(None)) -> None:
        self.level[..., groups], self.since[..., groups] = other.level[..., groups], other.since[..., groups]

    def by_group(self, name: str) -> dict[str, NDArray[Any]]:
        # `since` is kept only where it matters, as zeros take no space.
        return {f"{name}_level": self.level.T, f"{name}_since": (self.since * (self.level > 0)).T}

    @classmethod
    def from_groups(cls, arrays: Mapping[str, NDArray[Any]], name: str) -> "Cusum":
        return cls(*(np.ascontiguousarray(arrays[f"{name}_{part}"].T) for part in ("level", "since")))

    def path(self, steps: CusumLevels) -> CusumLevels:
        """The level after each step, written over the steps."""
        level = self.level
        for step in steps:
            step += level
            level = np.maximum(step, 0, out=step)
        return steps

    def follow(self, path: CusumLevels, first: int) -> None:
        """Move to the end of a path that starts at window `first`."""
        self.since[self.level == 0] = first
        following = np.arange(first + 1, first + len(path), dtype=np.int32)[:, None, None, None]
        np.maximum(self.since, ((path[:-1] == 0) * following).max(axis=0, initial=0), out=self.since)
        self.level = path[-1].copy()

    def strongest_stream(self, group: int) -> int:
        return int(self.level[..., group].max(axis=0).argmax())

    def onset(self, group: int) -> int:
        return int(self.since[..., group].flat[self.level[..., group].argmax()])
