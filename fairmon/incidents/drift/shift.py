"""The watch that needs no labels: each group's scores and selection rate against its own baseline.

Each stream is a share of the group's rows, rising or falling: those selected, and those above some score.
"""

from datetime import timedelta

import numpy as np
from scipy.special import ndtr, ndtri

from fairmon.config import Monitor
from fairmon.config.monitor import WINDOWS_PER_YEAR
from fairmon.config.watch import PREDICTION_SHIFT
from fairmon.incidents.baselines import FEWEST_BASELINE_ROWS
from fairmon.incidents.drift import rates
from fairmon.incidents.drift.baseline import LAUNCH_FACTOR, Baselines
from fairmon.incidents.drift.block import Block
from fairmon.incidents.drift.cusum import WindowStatistics
from fairmon.incidents.drift.rates import RateSums, rate_features
from fairmon.incidents.drift.signal import Signal, equal_cuts, ratio, sums_up_to
from fairmon.metrics.arrays import Bools, Floats, Ints
from fairmon.metrics.totals import BINS

# Features are a rate's, then the scores'.
_RATE, _SCORES = slice(rates.N_FEATURES), slice(rates.N_FEATURES, None)
# Running sums are the recent rate's, the last window's day, the model's age in days, and the packed `Baselines`.
_LAST_DAY, _MODEL_AGE, _BASELINES = rates.N_FEATURES, rates.N_FEATURES + 1, slice(rates.N_FEATURES + 2, None)
_N_SCORE_SUMS = 3
_SEGMENTS = 6
# The baseline's own error would count again in every window, so the tolerance grows by this many standard errors.
_BASELINE_DOUBT = 3.0
# A pause of the whole log ages a baseline by a long weekend at most.
_LONGEST_PAUSE_DAYS = 4.0
# A group has had rows lately when this much is left of them, with their fading weights.
_RECENT_ROWS = 0.25
# A rollback finds the baselines of this many former models.
MODELS_REMEMBERED = 3
# The share of normal scores that passes the mean when it moves by one standard deviation, for small moves.
SHARE_PER_DEVIATION = 0.4


class ShiftSignal(Signal):
    kind = "shift"

    def __init__(self, monitor: Monitor, tolerance: float) -> None:
        super().__init__(PREDICTION_SHIFT, monitor, monitor.watch.shift_false_alarms_per_year)
        self.tolerance, self._baseline_days = tolerance, monitor.watch.baseline_length / timedelta(days=1)
        self.period = self._baseline_days - 1e-6  # sums of hours fall just short of whole days
        self._window_days = WINDOWS_PER_YEAR["day"] / self.windows_per_year
        self._has_decision = monitor.has_decision
        self._has_bins = monitor.score is not None and not monitor.raw_score
        # Raw scores have no bins, so their mean stands in.
        self._has_mean = monitor.score is not None and monitor.raw_score

        self.lists, self.metrics, n_scores = rates.LISTS, ["selection_rate"] if self._has_decision else [], 0
        if self._has_bins:
            self.lists, n_scores = (*rates.LISTS, "bin_all_weight"), BINS
            self.metrics += ["score_distribution"] * (_SEGMENTS - 1)
        if self._has_mean:
            self.lists, n_scores = (*rates.LISTS, "score_sums"), _N_SCORE_SUMS
            self.metrics += ["mean_score"]
        self.n_running = _BASELINES.start + Baselines.packed_length(rates.N_FEATURES + n_scores)
        self.tiers = np.zeros(2 * len(self.metrics), np.int64)
        self.directions = np.repeat([1, -1], len(self.metrics))
        of_scores = [1, 2, 2] if self._has_mean else [1] * n_scores
        self.weight_powers = np.array([*rates.WEIGHT_POWERS, *of_scores])

    def features(self, block: Block) -> Floats:
        selected = rate_features(block, "selection_rate", also=("mean_score",))
        if self._has_bins:
            return np.concatenate([selected, block.totals.bin_all_weight], axis=2)
        return np.concatenate([selected, block.totals.score_sums], axis=2) if self._has_mean else selected

    def accumulate(self, before: Floats, features: Floats, block: Block, in_incident: Bools) -> Floats:
        """No rows join a cell's baseline during an incident."""
        running = np.repeat(before[:, None], len(block) + 1, axis=1)
        running[..., _RATE] = super().accumulate(before[:, _RATE], features[..., _RATE], block, in_incident)
        running[:, 1:, _LAST_DAY] = block.days
        pauses = np.diff(block.days, prepend=before[:, _LAST_DAY].max() or block.days[0])
        steps = pauses.clip(self._window_days, max(self._window_days, _LONGEST_PAUSE_DAYS))
        model_ages = np.minimum(before[:, _MODEL_AGE].max() + np.cumsum(steps), self._baseline_days)
        running[:, 1:, _MODEL_AGE] = model_ages

        baselines = Baselines.unpacked(before[:, _BASELINES])
        for window, (step, model_age) in enumerate(zip(steps, model_ages, strict=True)):
            is_taken = baselines.are_open(self.period) & ~in_incident
            baselines = baselines.taking(features[:, window], step, is_taken, self)
            baselines = baselines.covering(max(model_age, self._window_days), self.weight_powers)
            if model_age >= self._baseline_days and not is_taken.any():
                running[:, window + 1 :, _BASELINES] = baselines.packed()[:, None]
                break
            running[:, window + 1, _BASELINES] = baselines.packed()
        return running

    def largest_move(self, features: Floats, baseline: Floats) -> tuple[Floats, Floats]:
        """The most that any share differs between two sets of rows, and at most its standard error."""
        share, usual = self.shares(features, baseline)
        n, n_baseline = (np.maximum(RateSums(sums).effective_rows, 1e-9) for sums in (features, baseline))
        return np.abs(share - usual).max(axis=-1), np.sqrt(0.25 / n + 0.25 / n_baseline)

    def agree(self, features: Floats, baseline: Floats) -> Bools:
        moved, error = self.largest_move(features, baseline)
        return moved <= _BASELINE_DOUBT * error

    @staticmethod
    def baseline(running: Floats) -> Floats:
        return Baselines.unpacked(running[..., _BASELINES]).sums

    def baseline_rows(self, running: Floats) -> Floats:
        return RateSums(self.baseline(running)).rows

    def has_baseline(self, running: Floats) -> Bools:
        return self.baseline_rows(running) >= FEWEST_BASELINE_ROWS

    def lacks_baseline(self, running: Floats) -> Bools:
        """Among the groups that have had rows lately."""
        return ~self.has_baseline(running) & (RateSums(running).rows > _RECENT_ROWS)

    def with_baseline_of(self, running: Floats, other: Floats, cells: Bools) -> Floats:
        running = running.copy()
        running[cells, _BASELINES] = other[cells, _BASELINES]
        return running

    def statistics(self, now: Floats, running: Floats, block: Block) -> WindowStatistics:
        baseline = self.baseline(running[:, :-1])
        window, recent, start = RateSums(now), RateSums(running[:, 1:]), RateSums(baseline)
        # Where a launch starts a baseline again, that grows, but by less than the window's rows.
        growth = self.baseline_rows(running[:, 1:]) - start.rows
        is_launch = (growth > 0) & (growth < window.rows) & (window.rows > LAUNCH_FACTOR * start.rows)
        is_compared = self.has_baseline(running[:, :-1]) & ~is_launch
        to_rows, n_baseline = (recent.rows_per_weight * is_compared)[..., None], start.effective_rows[..., None]
        n, usual_n = window.weight[..., None] * to_rows, recent.weight[..., None] * to_rows
        share, usual = (np.concatenate([up, 1 - up], axis=2) for up in self.shares(now, baseline))
        baseline_variance = ratio(usual * (1 - usual) + ratio(np.array(2), n_baseline), n_baseline)
        allowed = self.tolerance + _BASELINE_DOUBT * np.sqrt(baseline_variance)
        limit = (usual + allowed).clip(0.01, 0.99)
        return WindowStatistics(
            excess=n * (share - usual - allowed),
            variance=n * limit * (1 - limit) * window.variance_factor(recent)[..., None],
            skew=1 - 2 * limit,
            usual_variance=usual_n / self.effective_windows(block)[:, None] * limit * (1 - limit),
            exposure=n,
            allowance=n * allowed,
        )

    def shares(self, now: Floats, baseline: Floats) -> tuple[Floats, Floats]:
        """The share behind each of `metrics`: now, and in the baseline."""
        pairs = []
        if self._has_decision:
            pairs.append([RateSums(sums).rate[..., None] for sums in (now, baseline)])
        if self._has_mean:
            (mean, _), (usual_mean, deviation) = _mean_and_deviation(now), _mean_and_deviation(baseline)
            moved = (SHARE_PER_DEVIATION * (mean - usual_mean) / deviation)[..., None]
            pairs.append([0.5 + moved.clip(-0.5, 0.5), np.full(moved.shape, 0.5)])
        if self._has_bins:
            cuts = self.cuts(baseline)
            below = [ratio(sums_up_to(cuts, s[..., _SCORES]), RateSums(s).weight[..., None]) for s in (now, baseline)]
            pairs.append([1 - share for share in below])
        share, usual = (np.concatenate(parts, axis=-1).clip(0, 1) for parts in zip(*pairs, strict=True))
        return share, usual

    @staticmethod
    def cuts(baseline: Floats) -> Ints:
        """For each stream of the score distribution: how many bins lie under its score."""
        return equal_cuts(baseline[..., _SCORES], _SEGMENTS)[..., 1:-1]

    def under_new_model(self, running: Floats, in_incident: Bools, sample: Floats | None) -> Floats:
        """Each cell's running sums, once a model with other scores takes over. `sample` is its first rows' features.

        Baselines start again. A cell in an incident would take its fault as its baseline, so it keeps the place that
        it had among the other cells, and moves as they do.
        """
        before, baseline, running = running, self.baseline(running), running.copy()
        running[:, _MODEL_AGE:] = 0
        if sample is None:
            return running
        both = ~in_incident & (RateSums(baseline).rows > 0) & (RateSums(sample).rows > 0)
        # The others are compared in the same mix before and after.
        mix = ratio(RateSums(baseline[both]).weight, RateSums(sample[both]).weight)[:, None] ** self.weight_powers
        old, new = baseline[both].sum(axis=0), (sample[both] * mix).sum(axis=0)
        for cell in np.flatnonzero(in_incident & both.any()):
            running[cell, _BASELINES] = before[cell, _BASELINES]
            self.baseline(running)[cell] = self._moved(baseline[cell], old, new)
        return running

    def _moved(self, own: Floats, old: Floats, new: Floats) -> Floats:
        """A cell's features under the change of scores that keeps their order and takes `old` to `new`."""
        own_rate, old_rate, new_rate = (ndtri(RateSums(sums).rate.clip(1e-4, 1 - 1e-4)) for sums in (own, old, new))
        sums = RateSums(own)
        rate = rates.with_rate(own[_RATE], ndtr(own_rate + new_rate - old_rate))
        if self._has_bins:
            own_cdf, old_cdf, new_cdf = (
                ratio(np.cumsum([0, *features[_SCORES]]), RateSums(features).weight) for features in (own, old, new)
            )
            return np.concatenate([rate, np.diff(np.interp(new_cdf, old_cdf, own_cdf)) * sums.weight])
        if self._has_mean:
            (mean, deviation), (old_mean, old_deviation), (new_mean, new_deviation) = map(
                _mean_and_deviation, (own, old, new)
            )
            stretch = new_deviation / old_deviation
            mean, deviation = new_mean + (mean - old_mean) * stretch, deviation * stretch
            return np.array([*rate, sums.weight * mean, sums.squares * mean, sums.squares * (mean**2 + deviation**2)])
        return rate


def _mean_and_deviation(features: Floats) -> tuple[Floats, Floats]:
    """Of raw scores."""
    first, cross, second = np.moveaxis(features[..., _SCORES], -1, 0)
    sums = RateSums(features)
    mean = ratio(first, sums.weight)
    variance = ratio(second - 2 * mean * cross + mean**2 * sums.squares, sums.squares)
    # Scores that are all equal have no spread but their rounding error.
    return mean, np.sqrt(np.maximum(variance, 1e-12 * mean**2 + 1e-300))
