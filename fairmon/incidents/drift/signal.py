"""What the detector needs to know about a check."""

from abc import ABC, abstractmethod

import numpy as np

from fairmon.config import Monitor
from fairmon.config.monitor import WINDOWS_PER_YEAR
from fairmon.incidents.drift.block import EVERYONE, WindowBlock
from fairmon.incidents.drift.cusum import WindowStatistics
from fairmon.incidents.drift.thresholds import sizes_for, thresholds
from fairmon.incidents.incident import Kind
from fairmon.metrics.arrays import Bools, Floats, Ints

_HALF_LIFE_DAYS, _SHORTEST_HALF_LIFE = 14, 3
# Small groups get more of the false-alarm budget: a lower threshold saves them weeks, and a large group hours.
SMALL_GROUPS_FIRST = 0.4
# All groups with less than this share of the rows have the same claim on the false-alarm budget.
_SMALL_SHARE = 0.015
# A group's weights are taken to be as uneven as everyone's, until this many of its own heavy rows say otherwise.
_PRIOR_HEAVY_ROWS = 2


class Signal(ABC):
    """Turns totals into statistics.

    Features (`now`) are a window's sums, and running sums (`running`) are what the signal keeps of earlier windows.
    Both are cell or group x window x sum. Running sums have one window more, in front.
    """

    kind: Kind
    lists: tuple[str, ...]  # the list columns of group_totals that it reads
    tiers: Ints  # for each stream; those of one tier have the same thresholds
    directions: Ints  # for each stream: 1 or -1
    n_running: int
    needs_labels = False
    # Whether one group's drift shows, turned round, in all the others.
    is_relative = False

    def __init__(self, check: str, monitor: Monitor, false_alarms_per_year: float) -> None:
        self.check, self.is_weighted = check, monitor.weight is not None
        self.windows_per_year = WINDOWS_PER_YEAR[monitor.window]
        self.window_days = monitor.window_days
        self.sizes = sizes_for(self.windows_per_year)
        self._false_alarms_per_year = false_alarms_per_year
        self.decay = 0.5 ** (1 / max(_HALF_LIFE_DAYS / self.window_days, _SHORTEST_HALF_LIFE))

    @abstractmethod
    def features(self, block: WindowBlock) -> Floats:
        """Cell x window x feature: sums that add up to any group. The first is the weight of the rows."""

    @abstractmethod
    def statistics(self, now: Floats, running: Floats, block: WindowBlock) -> WindowStatistics: ...

    def of_cells(self, block: WindowBlock) -> WindowBlock:
        """The totals of all cells, as `features` takes them."""
        return block

    def volume(self, running: Floats) -> Floats:
        """The weight of the rows behind running sums, or behind features."""
        return running[..., 0]

    def thresholds(self, statistics: WindowStatistics, recent: Floats, block: WindowBlock) -> Floats:
        """Window x size x tier x group, from each group's running sums. The first group is everyone."""
        return self._shared_thresholds(self.volume(recent), block, SMALL_GROUPS_FIRST) + float(np.log(len(self.tiers)))

    def _shared_thresholds(self, volume: Floats, block: WindowBlock, *powers: float) -> Floats:
        """For one stream, with a tier for each power. The higher that is, the more of the budget small groups get."""
        claim = np.maximum(ratio(volume, volume[EVERYONE]), _SMALL_SHARE).T[:, None] ** -np.array(powers)[:, None]
        share = claim / np.maximum((claim * (volume.T[:, None] > 0)).sum(axis=2, keepdims=True), claim)
        alone = thresholds(self.windows_per_year, self._false_alarms_per_year)
        return np.asarray(alone[:, None, None] - np.log(share * block.budget_share)[:, None])

    def accumulate(self, before: Floats, features: Floats, block: WindowBlock, in_incident: Bools) -> Floats:
        """Each cell's running sums: its features, added up with fading weights."""
        running = np.empty((len(block) + 1, *before.shape))
        running[0] = before
        for window in range(len(block)):
            np.multiply(running[window], self.decay, out=running[window + 1])
            running[window + 1] += features[:, window]
        return running.transpose(1, 0, 2)

    def effective_windows(self, block: WindowBlock) -> Floats:
        """For each window: what a feature that is always 1 would have added up to."""
        return np.asarray((1 - self.decay ** (block.first + 1 + np.arange(len(block)))) / (1 - self.decay))

    def is_out_of_reach(self, group: int, stream: int, now: Floats, running: Floats, block: WindowBlock) -> bool:
        """Whether, in a block of one window, the stream could not be beyond the tolerance whatever the group got."""
        return False

    def reference(self, group: int, stream: int, now: Floats, running: Floats, block: WindowBlock) -> int | None:
        """The group that a stream compares with in the last window, if it compares with any."""
        return None


def ratio(top: Floats, bottom: Floats) -> Floats:
    """0 where there is nothing to divide by."""
    return np.asarray(top / np.where(bottom > 0, bottom, np.inf))


def weight_per_effective_row(
    weight: Floats, squares: Floats, rows: Floats, errors: Floats, error_squares: Floats
) -> Floats:
    """The weight that amounts to one independent row. The first group is everyone.

    `errors` is the sum of w e² and `error_squares` that of w² e², where e is a row's outcome less its mean. Where
    heavy rows carry the outcome, a small group may not have met one yet, so it borrows from everyone.
    """
    kish, mean = ratio(squares, weight), ratio(weight, rows)
    of_everyone = np.maximum(kish[EVERYONE], ratio(error_squares[EVERYONE], errors[EVERYONE]))
    expected = mean * ratio(of_everyone, mean[EVERYONE])
    prior = _PRIOR_HEAVY_ROWS * expected
    return np.maximum(kish, ratio(error_squares + prior * expected, errors + prior))


def excess_weight_variance(weight: Floats, squares: Floats, weight_per_row: Floats) -> Floats:
    """How much more variance one window's own weights give than the usual ones, and 1 at least."""
    return np.maximum(ratio(squares, weight * weight_per_row), 1)


def equal_cuts(mass: Floats, strips: int) -> Ints:
    """Bin edges that cut the last axis into strips of about equal mass, both ends included."""
    running = np.cumsum(mass, axis=-1)
    middles = ratio((running - mass / 2) * strips, running[..., -1:]).astype(np.float32)
    inner = [np.count_nonzero(middles < cut, axis=-1) for cut in range(1, strips)]
    return np.stack([np.zeros_like(inner[0]), *inner, np.full_like(inner[0], mass.shape[-1])], axis=-1)


def sums_up_to(cuts: Ints, per_bin: Floats) -> Floats:
    running = np.zeros((*per_bin.shape[:-1], per_bin.shape[-1] + 1))
    np.cumsum(per_bin, axis=-1, out=running[..., 1:])
    return np.take_along_axis(running, cuts, axis=-1)
