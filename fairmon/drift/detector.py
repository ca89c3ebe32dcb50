"""CUSUM over the streams, with one episode for each problem."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from math import log, prod

import numpy as np

from fairmon.drift.streams import IN_RANGE, RANGE_SCORES, SHAPE, SHIFTS, WindowEvidence
from fairmon.metrics.arrays import Bools, Floats, divide
from fairmon.metrics.groups import ANY, Groups

# A group that stays at the tolerance is called recovered at most once in about 100 windows.
_RECOVERY_THRESHOLD = log(100 * len(SHIFTS))


@dataclass(frozen=True)
class Evidence:
    """One window."""

    bins: Floats  # cell x bin x (weight, positive weight, sum of w s)
    weight_scale: Floats  # for each cell: the weight of one effective row
    mature: Bools  # for each group
    tolerance: float


@dataclass
class Episode:
    """Windows are counted from 0."""

    group: int
    onset: int
    opened: int
    peak: int  # where the evidence was strongest
    resolved: int | None = None
    explains: set[int] = field(default_factory=set)
    peak_level: float = 0.0
    recovery: Floats = field(default_factory=lambda: np.zeros(SHAPE))


@dataclass(frozen=True)
class Drift:
    """An episode, and what its rows show from the onset to the peak."""

    episode: Episode
    residual: float  # in the range below, as a share of the group's weight; positive when outcomes exceed scores
    score_low: float
    score_high: float
    tolerance: float


class _Cusum:
    def __init__(self, n_groups: int) -> None:
        self.level = np.zeros((n_groups, *SHAPE))
        self.since = np.zeros((n_groups, *SHAPE), np.int32)

    def add(self, evidence: Floats, window: int) -> None:
        self.since[self.level == 0] = window
        self.level += evidence
        np.maximum(self.level, 0, out=self.level)

    @property
    def strongest(self) -> Floats:
        levels: Floats = self.level.max(axis=(1, 2, 3))
        return levels

    def onset(self, group: int) -> int:
        return int(self.since[group].flat[self.level[group].argmax()])


class _Detector:
    def __init__(self, groups: Groups, false_alarm_chance: float) -> None:
        self.groups, self.chance = groups, false_alarm_chance
        self.episodes: list[Episode] = []
        self.history: list[Evidence] = []
        self.seen = np.zeros(len(groups), bool)
        self.depth = (groups.codes != ANY).sum(axis=1)
        # `whole` sees all rows. `unexplained` sees those outside open episodes, and only it opens new ones.
        self.whole, self.unexplained = _Cusum(len(groups)), _Cusum(len(groups))

    @property
    def open(self) -> list[Episode]:
        return [episode for episode in self.episodes if episode.resolved is None]

    def step(self, evidence: Evidence) -> None:
        window = len(self.history)
        self.history.append(evidence)
        self.seen |= self.groups.total(evidence.bins[:, :, 0].sum(axis=1)) > 0
        # A stream that has not drifted reaches a level h at most once in exp(h) windows.
        threshold = log(prod(SHAPE) * max(self.seen.sum(), 1) / self.chance)

        whole = self._weigh(evidence, np.ones(len(evidence.bins), bool))
        beyond = whole.beyond_tolerance()
        self.whole.add(beyond, window)
        if self.open:
            outside = ~np.any([self._cells(episode.group) for episode in self.open], axis=0)
            beyond = self._weigh(evidence, outside).beyond_tolerance()
        self.unexplained.add(beyond, window)

        for episode in self.open:
            # Every direction and range must be shown within the tolerance, or a drift that changed its shape
            # would count as gone. The cap keeps old evidence from outweighing new.
            recovery = episode.recovery + whole.within_tolerance(episode.group)
            episode.recovery = recovery.clip(0, 1.5 * _RECOVERY_THRESHOLD)
            if recovery.max(axis=1).min() > _RECOVERY_THRESHOLD:
                episode.resolved = window
                self.whole.level[self._overlapping(episode.group)] = 0
            else:
                self._follow_strongest_group(episode, threshold)
        while (strongest := self.unexplained.strongest).max() > threshold:
            group = self._pick(strongest)
            self.episodes.append(Episode(group, self.unexplained.onset(group), opened=window, peak=window))
            self.unexplained.level[self._overlapping(group)] = 0
        for episode in self.open:
            levels = self.whole.strongest
            episode.explains.update(np.flatnonzero(self._overlapping(episode.group) & (levels > threshold)).tolist())
            if levels[episode.group] > episode.peak_level:
                episode.peak, episode.peak_level = window, levels[episode.group]

    def _weigh(self, evidence: Evidence, cells: Bools) -> WindowEvidence:
        bins = evidence.bins * cells[:, None, None]
        weight = bins[:, :, 0].sum(axis=1)
        rows_per_weight = divide(self.groups.total(weight), self.groups.total(weight * evidence.weight_scale))
        factor = np.nan_to_num(rows_per_weight) * evidence.mature
        return WindowEvidence(self.groups.total(bins) * factor[:, None, None], evidence.tolerance)

    def _cells(self, group: int) -> Bools:
        return np.asarray(self.groups.of_cell[self.groups.family[group]] == group)

    def _overlapping(self, group: int) -> Bools:
        return np.asarray(self.groups.total(self._cells(group).astype(int)) > 0)

    def _pick(self, levels: Floats) -> int:
        """The strongest group. Of groups with the very same rows, the one with the shortest name."""
        return int(np.lexsort((self.depth, -levels.round(6)))[0])

    def _follow_strongest_group(self, episode: Episode, threshold: float) -> None:
        """The first group to cross the threshold may be only a part of the one that drifted, or hold it."""
        rivals = self._overlapping(episode.group)
        rivals[[other.group for other in self.open if other is not episode]] = False
        levels = self.whole.strongest * rivals
        group = self._pick(levels)
        if levels[group] > max(threshold, levels[episode.group]) and self.whole.onset(group) <= episode.opened:
            episode.group, episode.onset = group, self.whole.onset(group)
            episode.recovery[:] = 0
            self.unexplained.level[self._overlapping(group)] = 0

    def describe(self, episode: Episode) -> Drift:
        cells, windows = self._cells(episode.group), self.history[episode.onset : episode.peak + 1]
        totals = [window.bins[cells].sum(axis=0) for window in windows if window.mature[episode.group]]
        weight, positive, expected = np.sum(totals, axis=0).T
        residuals = (positive - expected) @ IN_RANGE / weight.sum()
        widest = int((np.abs(residuals) >= 0.95 * np.abs(residuals).max()).argmax())
        return Drift(episode, float(residuals[widest]), *RANGE_SCORES[widest], windows[-1].tolerance)


def detect(groups: Groups, windows: Iterable[Evidence], false_alarm_chance: float) -> list[Drift]:
    """`false_alarm_chance` is the budget of false episodes for each window, over all groups."""
    detector = _Detector(groups, false_alarm_chance)
    for evidence in windows:
        detector.step(evidence)
    return [detector.describe(episode) for episode in detector.episodes]
