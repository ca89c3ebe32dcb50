"""Evidence that a group is back within the tolerance."""

from dataclasses import dataclass, fields, replace

import numpy as np

from fairmon.config.monitor import WINDOWS_PER_YEAR
from fairmon.incidents.drift.cusum import Contrast, Levels, evidence
from fairmon.incidents.drift.episode import Episode
from fairmon.incidents.drift.signal import Signal, ratio
from fairmon.incidents.drift.thresholds import thresholds
from fairmon.metrics.arrays import Bools, Floats

# How often a group that stays right at the tolerance is called recovered: in a year, and in one window at most.
_MISTAKES_PER_YEAR, _LARGEST_CHANCE = 0.5, 0.02
# Evidence beyond the threshold is kept up to this much, so that old evidence cannot outweigh new.
_RESERVE = 2.0
# A small group could never be shown to be within a tight tolerance. It has recovered when its gap is under the one
# that lies this many standard errors from none in a quarter of a year.
_VISIBLE = 3.0
# A gap that comes back every night or weekend is one problem, so the evidence for it must rest for over a week.
_CALM_DAYS = 8


@dataclass(frozen=True)
class Course:
    """The open episodes after each of some windows. The first axis is the window, and the last the episode."""

    recovered: Bools
    credit: Levels
    is_beyond: Bools
    stirred: Floats

    def apply(self, window: int, episodes: list[Episode]) -> None:
        for k, episode in enumerate(episodes):
            episode.credit = self.credit[window, ..., k].tolist()
            episode.is_beyond, episode.stirred = bool(self.is_beyond[window, k]), float(self.stirred[window, k])


class Recovery:
    def __init__(self, signal: Signal) -> None:
        self._sizes = signal.sizes
        mistakes = min(_MISTAKES_PER_YEAR, _LARGEST_CHANCE * signal.windows_per_year)
        self._thresholds = thresholds(signal.windows_per_year, mistakes).astype(np.float32)[:, None, None]
        self._visible = _VISIBLE / np.sqrt(max(signal.windows_per_year, WINDOWS_PER_YEAR["month"]) / 4)
        self._calm_days = _CALM_DAYS if signal.windows_per_day >= 1 else 0

    def follow(self, contrast: Contrast, strength: Floats, days: Floats, episodes: list[Episode]) -> Course:
        """`strength` is window x group: the evidence of drift, beyond its threshold."""
        groups = [episode.group for episode in episodes]
        credit, is_within = self._within(
            Contrast(*(getattr(contrast, f.name)[groups] for f in fields(Contrast))), episodes
        )
        own = strength[:, groups]
        peak = np.maximum.accumulate(np.vstack([[episode.peak_strength for episode in episodes], own]))
        is_beyond = np.vstack([[episode.is_beyond for episode in episodes], own > 0])
        stirs = (own > peak[:-1]) | (is_beyond[1:] & ~is_beyond[:-1])
        stirred = np.maximum.accumulate(np.where(stirs, days[:, None], [episode.stirred for episode in episodes]))
        return Course(is_within & (days[:, None] - stirred >= self._calm_days), credit, is_beyond[1:], stirred)

    def _within(self, own: Contrast, episodes: list[Episode]) -> tuple[Levels, Bools]:
        """Every stream must show it, or a drift that changed its shape would count as gone."""
        unseen = np.maximum(self._visible * ratio(own.variance, np.sqrt(own.usual_variance)) - own.allowance, 0)
        path = evidence(replace(own, excess=unseen - own.excess, skew=-own.skew), self._sizes)
        credit = np.stack([episode.credit or np.zeros(path.shape[1:3]) for episode in episodes], axis=2)
        credit, most = credit.astype(np.float32), self._thresholds + np.float32(_RESERVE)
        for step in path:
            step += credit
            credit = np.minimum(np.maximum(step, 0, out=step), most, out=step)
        shown = np.asarray((path > self._thresholds).any(axis=1))
        undefined = (own.usual_variance == 0).transpose(1, 2, 0)
        has_evidence = (own.exposure > 0).any(axis=2).T
        return path, (shown | undefined).all(axis=1) & shown.any(axis=1) & has_evidence
