"""The watch that needs no labels: each group's scores and selection rate against its own baseline.

Each stream is a share of the group's rows, rising or falling: those selected, and those above some score.
"""

from datetime import timedelta

import numpy as np

from fairmon.config import Monitor
from fairmon.config.watch import PREDICTION_SHIFT
from fairmon.incidents.drift import rates
from fairmon.incidents.drift.block import Block
from fairmon.incidents.drift.cusum import Contrast
from fairmon.incidents.drift.rates import RateSums, rate_features
from fairmon.incidents.drift.signal import Signal, equal_cuts, ratio, sums_up_to
from fairmon.metrics.arrays import Bools, Floats, Ints
from fairmon.metrics.totals import BINS

_RATE = slice(rates.N_FEATURES)
_SCORES = slice(rates.N_FEATURES, None)
_SEGMENTS = 6
# The baseline's own error would count again in every window, so the tolerance grows by this many standard errors.
_BASELINE_DOUBT = 3.0
# The share of normal scores that passes the mean when it moves by one standard deviation, for small moves.
SHARE_PER_DEVIATION = 0.4


class Shift(Signal):
    """Its memory holds the recent rate features, the day on which a cell first had rows, and then the baseline."""

    def __init__(self, monitor: Monitor, tolerance: float) -> None:
        super().__init__(PREDICTION_SHIFT, monitor, monitor.watch.shift_false_alarms_per_year)
        self.tolerance, self._baseline_days = tolerance, monitor.watch.baseline_length / timedelta(days=1)
        self._has_decision = monitor.has_decision
        # Raw scores have no bins, so their mean stands in.
        self._scores = None if monitor.score is None else "score_sums" if monitor.raw_score else "bin_all_weight"
        self.columns = (*rates.COLUMNS, *filter(None, [self._scores]))
        self.metrics = ["selection_rate"] * self._has_decision
        if self._scores:
            self.metrics += ["mean_score"] if monitor.raw_score else ["score_distribution"] * (_SEGMENTS - 1)
        self.tiers = np.zeros(2 * len(self.metrics), np.int64)

    def features(self, block: Block) -> Floats:
        selected = rate_features(block, "selection_rate", also=("mean_score",))
        return np.concatenate([selected, block.columns[self._scores]], axis=2) if self._scores else selected

    def remember(self, before: Floats | None, features: Floats, block: Block, in_incident: Bools) -> Floats:
        if before is None:
            before = np.zeros((len(features), rates.N_FEATURES + 1 + features.shape[2]))
        recent = super().remember(before[:, _RATE], features[..., _RATE], block, in_incident)
        baseline = self.baseline(before)
        first_day = np.where(
            baseline[:, 0] > 0, before[:, rates.N_FEATURES], block.days[(features[..., 0] > 0).argmax(axis=1)]
        )
        is_early = (block.days < first_day[:, None] + self._baseline_days) & ~in_incident[:, None]
        baselines = np.cumsum(np.concatenate([baseline[:, None], features * is_early[..., None]], axis=1), axis=1)
        first_days = np.broadcast_to(first_day[:, None, None], (*recent.shape[:2], 1))
        return np.concatenate([recent, first_days, baselines], axis=2)

    @staticmethod
    def baseline(memory: Floats) -> Floats:
        return memory[..., rates.N_FEATURES + 1 :]

    def contrast(self, now: Floats, memory: Floats, block: Block) -> Contrast:
        baseline = self.baseline(memory[:, :-1])
        window, recent, start = (RateSums(sums[..., _RATE]) for sums in (now, memory[:, 1:], baseline))
        n_baseline = (start.weight * start.rows_per_weight)[..., None]
        to_rows = recent.rows_per_weight[..., None] * (n_baseline > 0)
        n = window.weight[..., None] * to_rows
        share, usual = (np.concatenate([up, 1 - up], axis=2) for up in self.shares(now, baseline))
        allowed = self.tolerance + _BASELINE_DOUBT * np.sqrt(
            ratio(usual * (1 - usual) + ratio(np.array(2), n_baseline), n_baseline)
        )
        limit = (usual + allowed).clip(0.01, 0.99)
        return Contrast(
            excess=n * (share - usual - allowed),
            variance=n * limit * (1 - limit) * window.noise_beside(recent)[..., None],
            skew=1 - 2 * limit,
            usual_variance=recent.weight[..., None]
            * to_rows
            / self.windows_remembered(block)[:, None]
            * limit
            * (1 - limit),
            exposure=n,
            allowance=n * allowed,
        )

    def shares(self, now: Floats, baseline: Floats) -> tuple[Floats, Floats]:
        """The share behind each of `metrics`: now, and in the baseline."""
        pairs = []
        if self._has_decision:
            pairs.append([RateSums(sums).rate[..., None] for sums in (now, baseline)])
        if self._scores == "score_sums":
            moved = SHARE_PER_DEVIATION * _deviations_moved(now, baseline)[..., None]
            pairs.append([0.5 + moved.clip(-0.5, 0.5), np.full(moved.shape, 0.5)])
        elif self._scores:
            cuts = self.cuts(baseline)
            pairs.append([1 - ratio(sums_up_to(cuts, sums[..., _SCORES]), sums[..., :1]) for sums in (now, baseline)])
        share, usual = (np.concatenate(parts, axis=-1).clip(0, 1) for parts in zip(*pairs, strict=True))
        return share, usual

    @staticmethod
    def cuts(baseline: Floats) -> Ints:
        """For each stream of the score distribution: how many bins lie under its score."""
        return equal_cuts(baseline[..., -BINS:], _SEGMENTS)[..., 1:-1]


def _deviations_moved(now: Floats, baseline: Floats) -> Floats:
    """The change in the mean score, in the baseline's standard deviations."""
    first, cross, second = np.moveaxis(baseline[..., _SCORES], -1, 0)
    start = RateSums(baseline)
    mean = ratio(first, start.weight)
    variance = ratio(second - 2 * mean * cross + mean**2 * start.squares, start.squares)
    change = ratio(now[..., _SCORES][..., 0], now[..., 0]) - mean
    # A baseline in which all scores are equal has no spread but its rounding error.
    return np.asarray(change / np.sqrt(np.maximum(variance, 1e-12 * mean**2 + 1e-300)))
