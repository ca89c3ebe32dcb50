"""Evidence that a group is back within the tolerance, or has turned the other way."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairmon.config.monitor import WINDOWS_PER_YEAR
from fairmon.incidents.drift.cusum import CusumLevels, WindowStatistics, evidence
from fairmon.incidents.drift.episode import Episode
from fairmon.incidents.drift.observations import Observations
from fairmon.incidents.drift.signal import Signal, ratio
from fairmon.incidents.drift.thresholds import thresholds
from fairmon.incidents.incident import RECOVERED, SUPERSEDED
from fairmon.metrics.arrays import Bools, Floats

# How often a group that stays right at the tolerance is called recovered: in a year, and in one window at most.
_MISTAKES_PER_YEAR, _LARGEST_CHANCE = 0.5, 0.02
# Evidence beyond the threshold is kept up to this much, so that old evidence cannot outweigh new.
_RESERVE = 2.0
# A small group could never be shown to be within a tight tolerance. It has recovered when its gap is under the one
# that lies this many standard errors from none in a quarter of a year, and has at least halved.
_VISIBLE = 3.0
# A gap that comes back every night or weekend is one problem, so the evidence for it must rest for over a week.
CALM_DAYS = 8


@dataclass(frozen=True)
class RecoveryPath:
    """The open episodes after each of some windows. The first axis is the window, and the last the episode."""

    has_recovered: Bools
    has_reversed: Bools
    recovery_cusum: CusumLevels
    reversal_cusum: CusumLevels
    is_over_threshold: Bools
    last_evidence_day: Floats

    @property
    def ends(self) -> Bools:
        return self.has_recovered | self.has_reversed

    def stop_at(self, window: int, episodes: list[Episode]) -> list[tuple[Episode, str]]:
        """Note in each episode how it stands after a window. Returns those that end there, and how."""
        for k, episode in enumerate(episodes):
            episode.recovery_cusum = self.recovery_cusum[window, ..., k].tolist()
            episode.reversal_cusum = self.reversal_cusum[window, ..., k].tolist()
            episode.is_over_threshold = bool(self.is_over_threshold[window, k])
            episode.last_evidence_day = float(self.last_evidence_day[window, k])
        ending = np.flatnonzero(self.ends[window])
        return [(episodes[k], SUPERSEDED if self.has_reversed[window, k] else RECOVERED) for k in ending]


class Recovery:
    def __init__(self, signal: Signal) -> None:
        self._sizes, self._tiers, self._volume = signal.sizes, signal.tiers, signal.volume
        mistakes = min(_MISTAKES_PER_YEAR, _LARGEST_CHANCE * signal.windows_per_year)
        self._thresholds = thresholds(signal.windows_per_year, mistakes).astype(np.float32)[:, None, None]
        self._visible = _VISIBLE / np.sqrt(max(signal.windows_per_year, WINDOWS_PER_YEAR["month"]) / 4)
        self._calm_days = CALM_DAYS if signal.window_days <= 1 else 0

    def follow(
        self, episodes: list[Episode], seen: Observations, margins: Floats, lasts_in_parts: Bools
    ) -> RecoveryPath:
        """`margins` are window x group, and `lasts_in_parts` is window x episode."""
        days, is_present = seen.block.days, self._volume(seen.features).T > 0
        if seen.block.turns:
            is_present |= seen.block.turns.is_waiting.T
        groups, each = [episode.group for episode in episodes], np.arange(len(episodes))
        own, streams = seen.statistics.take(groups), [episode.stream for episode in episodes]

        has_lost_rows = np.column_stack([seen.block.has_lost_rows(episode.needs_rows_of) for episode in episodes])
        recovery = self._recovery_cusum(episodes, own, has_lost_rows)
        is_gone = np.asarray((recovery > self._thresholds).any(axis=1))
        # Every stream must show it, or a drift that changed its shape would count as gone.
        is_undefined = (own.usual_variance == 0).transpose(1, 2, 0)
        has_rows = np.column_stack([is_present[:, episode.needs_rows_of].all(axis=1) for episode in episodes])
        has_rows &= (own.exposure > 0).any(axis=2).T & ~has_lost_rows
        is_within = (is_gone | is_undefined).all(axis=1) & is_gone[:, streams, each] & has_rows & ~lasts_in_parts

        reversal = self._reversal_cusum(episodes, own, is_going=recovery[:, :, streams, each].max(axis=1) > 0)
        is_opposite = (reversal > seen.thresholds[..., groups][:, :, self._tiers]).any(axis=(1, 2))

        own_margins = margins[:, groups]
        peak = np.maximum.accumulate(np.vstack([[episode.peak_margin for episode in episodes], own_margins]))
        is_over = np.vstack([[episode.is_over_threshold for episode in episodes], own_margins > 0])
        has_new_evidence = (own_margins > peak[:-1]) | (is_over[1:] & ~is_over[:-1]) | lasts_in_parts
        before = [episode.last_evidence_day for episode in episodes]
        last_evidence_day = np.maximum.accumulate(np.where(has_new_evidence, days[:, None], before))
        return RecoveryPath(
            has_recovered=is_within & (days[:, None] - last_evidence_day >= self._calm_days),
            has_reversed=is_opposite & is_gone[:, streams, each],
            recovery_cusum=recovery,
            reversal_cusum=reversal,
            is_over_threshold=is_over[1:],
            last_evidence_day=last_evidence_day,
        )

    def _recovery_cusum(self, episodes: list[Episode], own: WindowStatistics, has_lost_rows: Bools) -> CusumLevels:
        """The CUSUM of drift, turned round. A window that has lost rows can lower it, but never raise it."""
        visible = self._visible * ratio(own.variance, np.sqrt(own.usual_variance)) - own.allowance
        halved = np.array([episode.gap_at_opening / 2 for episode in episodes])[:, None, None] * own.exposure
        slack = np.maximum(np.minimum(visible, halved), 0)
        path = evidence(replace(own, excess=slack - own.excess, skew=-own.skew), self._sizes)
        np.minimum(path, 0, out=path, where=has_lost_rows[:, None, None])
        level, most = _stacked([episode.recovery_cusum for episode in episodes], path), self._thresholds + _RESERVE
        for step in path:
            step[:] = level = np.clip(level + step, 0, most)
        return path

    def _reversal_cusum(self, episodes: list[Episode], own: WindowStatistics, is_going: Bools) -> CusumLevels:
        """The CUSUM of drift in the opposite streams, started again whenever nothing says that the gap is going."""
        path = evidence(own, self._sizes)
        is_opposite = np.zeros(path.shape[2:], bool)
        for k, episode in enumerate(episodes):
            is_opposite[episode.opposite_streams, k] = True
        level = _stacked([episode.reversal_cusum for episode in episodes], path)
        for step, counts in zip(path, is_going, strict=True):
            step[:] = level = np.maximum(level + step, 0) * (is_opposite & counts)
        return path


def _stacked(saved: list[list[Any]], path: CusumLevels) -> CusumLevels:
    return np.stack([levels or np.zeros(path.shape[1:3]) for levels in saved], axis=2).astype(np.float32)
