"""What the detector needs to know about a check."""

from abc import ABC, abstractmethod

import numpy as np

from fairmon.config import Monitor
from fairmon.config.monitor import WINDOWS_PER_YEAR
from fairmon.incidents.drift.block import Block
from fairmon.incidents.drift.cusum import Contrast
from fairmon.incidents.drift.thresholds import sizes_for, thresholds
from fairmon.metrics.arrays import Bools, Floats, Ints

_HALF_LIFE_DAYS, _SHORTEST_HALF_LIFE = 14, 3
# Small groups get more of the false-alarm budget: a lower threshold saves them weeks, and a large group hours.
SMALL_GROUPS_FIRST = 0.4
# All groups with less than this share of the rows have the same claim on the false-alarm budget.
_SMALL_SHARE = 0.015
# A group's weights are taken to be as uneven as everyone's, until this many of its own heavy rows say otherwise.
_PRIOR_HEAVY_ROWS = 2


class Signal(ABC):
    """Turns totals into contrasts. `now` is group x window x feature, and `memory` has one window more, in front."""

    columns: tuple[str, ...]  # of group_totals
    tiers: Ints  # for each stream; those of one tier have the same thresholds
    needs_labels = False
    # Whether one group's drift shows, turned round, in all the others.
    is_relative = False

    def __init__(self, check: str, monitor: Monitor, false_alarms_per_year: float) -> None:
        self.check = check
        self.windows_per_year = WINDOWS_PER_YEAR[monitor.window]
        self.windows_per_day = self.windows_per_year / WINDOWS_PER_YEAR["day"]
        self.sizes = sizes_for(self.windows_per_year)
        self._false_alarms_per_year = false_alarms_per_year
        self._decay = 0.5 ** (1 / max(_HALF_LIFE_DAYS * self.windows_per_day, _SHORTEST_HALF_LIFE))

    @abstractmethod
    def features(self, block: Block) -> Floats:
        """Cell x window x feature: sums that add up to any group. The first is the weight of the rows."""

    @abstractmethod
    def contrast(self, now: Floats, memory: Floats, block: Block) -> Contrast: ...

    def thresholds(self, contrast: Contrast, volume: Floats) -> Floats:
        """Window x size x tier x group, from each group's recent volume. The first group is everyone."""
        return self._shared_thresholds(volume, SMALL_GROUPS_FIRST) + float(np.log(len(self.tiers)))

    def _shared_thresholds(self, volume: Floats, *powers: float) -> Floats:
        """For one stream, with a tier for each power. The higher that is, the more of the budget small groups get."""
        claim = np.maximum(ratio(volume, volume[0]), _SMALL_SHARE).T[:, None] ** -np.array(powers)[:, None]
        share = claim / np.maximum((claim * (volume.T[:, None] > 0)).sum(axis=2, keepdims=True), claim)
        alone = thresholds(self.windows_per_year, self._false_alarms_per_year)
        return np.asarray(alone[:, None, None] - np.log(share)[:, None])

    def remember(self, before: Floats | None, features: Floats, block: Block, in_incident: Bools) -> Floats:
        """Each cell's features, summed with fading weights. The first entry is the recent weight of rows."""
        memory = np.zeros((len(block) + 1, len(features), features.shape[2]))
        if before is not None:
            memory[0] = before
        for window in range(len(block)):
            np.multiply(memory[window], self._decay, out=memory[window + 1])
            memory[window + 1] += features[:, window]
        return memory.transpose(1, 0, 2)

    def windows_remembered(self, block: Block) -> Floats:
        """For each window: what a feature that is always 1 would have added up to."""
        return np.asarray((1 - self._decay ** (block.first + 1 + np.arange(len(block)))) / (1 - self._decay))

    def reference(self, group: int, stream: int, now: Floats, memory: Floats) -> int | None:
        """The group that a stream compares with in the last window, if it compares with any."""
        return None


def ratio(top: Floats, bottom: Floats) -> Floats:
    """0 where there is nothing to divide by."""
    return np.asarray(top / np.where(bottom > 0, bottom, np.inf))


def row_worth(weight: Floats, squares: Floats, rows: Floats, errors: Floats, error_squares: Floats) -> Floats:
    """The weight that is worth one independent row. The first group is everyone.

    `errors` is the sum of w e² and `error_squares` that of w² e², where e is a row's outcome less its mean. Where
    heavy rows carry the outcome, a small group may not have met one yet, so it borrows from everyone.
    """
    kish, mean = ratio(squares, weight), ratio(weight, rows)
    expected = mean * ratio(np.maximum(kish[0], ratio(error_squares[0], errors[0])), mean[0])
    prior = _PRIOR_HEAVY_ROWS * expected
    return np.maximum(kish, ratio(error_squares + prior * expected, errors + prior))


def unusual_weights(weight: Floats, squares: Floats, worth: Floats) -> Floats:
    """How much more variance one window's own weights give than the usual ones, and 1 at least."""
    return np.maximum(ratio(squares, weight * worth), 1)


def equal_cuts(mass: Floats, segments: int) -> Ints:
    """Bin edges that cut the last axis into segments of about equal mass, both ends included."""
    running = np.cumsum(mass, axis=-1)
    middles = ratio((running - mass / 2) * segments, running[..., -1:]).astype(np.float32)
    inner = [np.count_nonzero(middles < cut, axis=-1) for cut in range(1, segments)]
    return np.stack([np.zeros_like(inner[0]), *inner, np.full_like(inner[0], mass.shape[-1])], axis=-1)


def sums_up_to(cuts: Ints, per_bin: Floats) -> Floats:
    running = np.zeros((*per_bin.shape[:-1], per_bin.shape[-1] + 1))
    np.cumsum(per_bin, axis=-1, out=running[..., 1:])
    return np.take_along_axis(running, cuts, axis=-1)
