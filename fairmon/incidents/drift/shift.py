"""The watch that needs no labels: each group's shares against its own baseline, at the same time of the week.

Each stream is one of `Shares`, rising or falling.
"""

from datetime import timedelta

import numpy as np

from fairmon.config import Monitor
from fairmon.config.watch import PREDICTION_SHIFT
from fairmon.incidents.baselines import FEWEST_BASELINE_ROWS
from fairmon.incidents.drift import rates
from fairmon.incidents.drift.baseline import LAUNCH_FACTOR, Baselines
from fairmon.incidents.drift.block import WindowBlock
from fairmon.incidents.drift.cusum import WindowStatistics
from fairmon.incidents.drift.rates import RateSums
from fairmon.incidents.drift.seasons import SEASONS_OF_WINDOW, Seasons, seasonal_effect
from fairmon.incidents.drift.shares import STANDARD_ERRORS, Shares
from fairmon.incidents.drift.signal import Signal, ratio
from fairmon.metrics.arrays import Bools, Floats

# Running sums begin with the recent rate's features. Then come the model's age in days, and whether the model before it
# had no weekly pattern. Of the last window they hold its day, whether the cell was in an incident, and its weight in
# cells that had never seen its season, and in those that had seen it once.
_RECENT = slice(rates.N_FEATURES)
_LAST_DAY, _MODEL_AGE, _IS_STEADY, IN_INCIDENT, _UNSEEN, _SEEN_ONCE, _N_SCALARS = range(_RECENT.stop, _RECENT.stop + 7)
# A pause of the whole log ages a baseline by a long weekend at most.
_LONGEST_PAUSE_DAYS = 4.0
# A group has had rows lately when this much is left of them, with their fading weights.
_RECENT_ROWS = 0.25


class ShiftSignal(Signal):
    """A window's features are those of `Shares`, followed by its season's as `Seasons` packs them."""

    kind = "shift"

    def __init__(self, monitor: Monitor, tolerance: float) -> None:
        super().__init__(PREDICTION_SHIFT, monitor, monitor.watch.shift_false_alarms_per_year)
        self.tolerance, self.shares = tolerance, Shares(monitor)
        self.lists, self.n_seasons = self.shares.lists, SEASONS_OF_WINDOW.get(monitor.window, 0)
        self._baseline_days = monitor.watch.baseline_length / timedelta(days=1)
        self.period = self._baseline_days - 1e-6  # sums of hours fall just short of whole days
        self.weeks_to_learn = max(round(self._baseline_days / 7), 2)
        self.tiers = np.zeros(2 * len(self.shares.metrics), np.int64)
        self.directions = np.repeat([1, -1], len(self.shares.metrics))
        # The running sums end with the last window's season, and the packed `Baselines`.
        self._season = slice(_N_SCALARS, _N_SCALARS + self.shares.n_features)
        self._baselines = slice(self._season.stop, None)
        self.n_running = self._season.stop + Baselines.packed_length(self.shares.n_features)

    def features(self, block: WindowBlock) -> Floats:
        return self.shares.features(block)

    def baselines(self, running: Floats) -> Baselines:
        return Baselines.unpacked(running[..., self._baselines])

    def has_baseline(self, running: Floats) -> Bools:
        return self.baselines(running).rows >= FEWEST_BASELINE_ROWS

    def is_in_first_week(self, running: Floats) -> bool:
        """Whether the last window was compared with nothing, since it may be part of a weekly pattern."""
        return bool(running[:, _UNSEEN].any()) and not self.has_seen_a_week(running)

    def lacks_baseline(self, running: Floats) -> Bools:
        """Among the groups that have had rows lately."""
        return ~self.has_baseline(running) & (RateSums(running).rows > _RECENT_ROWS)

    def accumulate(self, before: Floats, features: Floats, block: WindowBlock, in_incident: Bools) -> Floats:
        """No rows join a cell's baseline during an incident."""
        own, seasons = np.split(features, [self.shares.n_features], axis=2)
        running = np.repeat(before[:, None], len(block) + 1, axis=1)
        running[..., _RECENT] = super().accumulate(before[:, _RECENT], own[..., _RECENT], block, in_incident)
        running[:, 1:, _LAST_DAY] = block.days
        pauses = np.diff(block.days, prepend=before[:, _LAST_DAY].max() or block.days[0])
        steps = pauses.clip(self.window_days, max(self.window_days, _LONGEST_PAUSE_DAYS))
        model_ages = np.minimum(before[:, _MODEL_AGE].max() + np.cumsum(steps), self._baseline_days)
        running[:, 1:, _MODEL_AGE] = model_ages
        running[..., _IS_STEADY], running[:, 1:, IN_INCIDENT] = before[:, _IS_STEADY].max(), in_incident[:, None]

        baselines = self.baselines(before)
        for window, (step, model_age) in enumerate(zip(steps, model_ages, strict=True)):
            is_taken = baselines.are_open(self.period) & ~in_incident
            baselines = baselines.taking(own[:, window], step, is_taken, self.period, self.shares)
            baselines = baselines.covering(max(model_age, self.window_days), self.shares)
            if model_age >= self._baseline_days and not is_taken.any():
                running[:, window + 1 :, self._baselines] = baselines.packed()[:, None]
                break
            running[:, window + 1, self._baselines] = baselines.packed()
        if self.n_seasons:
            self._note_seasons(running, RateSums(own).weight, Seasons(seasons), pauses)
        return running

    def _note_seasons(self, running: Floats, weight: Floats, seasons: Seasons, pauses: Floats) -> None:
        """A cell that has not seen a window's season is expected to be like its whole baseline."""
        baselines, after = self.baselines(running), running[:, 1:]
        n_seen = seasons.n_windows * (np.cumsum(baselines.restarts(), axis=1) == 0)
        after[..., self._season] = seasons.per_window(self.shares)
        whole, is_unseen = baselines.sums[:, :-1], n_seen == 0
        to_window = ratio(weight, RateSums(whole).weight)
        after[..., self._season][is_unseen] = self.shares.reweighted(whole[is_unseen], to_window[is_unseen])
        # A log that pauses for a week at a time has no weekly pattern.
        may_differ = (after[..., _IS_STEADY] == 0) & (baselines.age[:, :-1] < self.period) & (pauses < 7)
        after[..., _UNSEEN] = weight * (is_unseen & may_differ)
        after[..., _SEEN_ONCE] = weight * (n_seen == 1)

    def statistics(self, now: Floats, running: Floats, block: WindowBlock) -> WindowStatistics:
        now, before, after = now[..., : self.shares.n_features], running[:, :-1], running[:, 1:]
        baseline = self.baselines(before).sums
        window, recent, start = RateSums(now), RateSums(after), RateSums(baseline)
        # Where a launch starts a baseline again, that grows, but by less than the window's rows.
        growth = self.baselines(after).rows - start.rows
        is_launch = (growth > 0) & (growth < window.rows) & (window.rows > LAUNCH_FACTOR * start.rows)
        # Nothing tells a first weekend from a shift.
        is_new_season, is_seen_once = (after[..., k] > window.weight / 2 for k in (_UNSEEN, _SEEN_ONCE))
        is_compared = self.has_baseline(before) & ~is_launch & ~is_new_season
        to_rows, n_baseline = (recent.rows_per_weight * is_compared)[..., None], start.effective_rows[..., None]
        n, usual_n = window.weight[..., None] * to_rows, recent.weight[..., None] * to_rows

        share, usual = (np.concatenate([up, 1 - up], axis=2) for up in self.shares.of(now, baseline))
        # The baseline's own error would count again in every window, so it adds to the tolerance.
        baseline_variance = ratio(usual * (1 - usual) + ratio(np.array(2), n_baseline), n_baseline)
        allowed = self.tolerance + STANDARD_ERRORS * np.sqrt(baseline_variance)
        effect, effect_variance = seasonal_effect(self.shares, after[..., self._season], baseline)
        effect = np.concatenate([effect, -effect], axis=2)
        usual = usual + effect
        if is_seen_once.any():
            # That may have been a holiday or an outage, so the season may also be like the first day.
            first_day = self.shares.of(self.baselines(before).first_day, baseline)[0]
            either = np.maximum(usual, np.concatenate([first_day, 1 - first_day], axis=2))
            usual = np.where(is_seen_once[..., None], either, usual)
        limit = (usual + allowed).clip(0.01, 0.99)
        return WindowStatistics(
            excess=n * (share - usual - allowed),
            variance=n * limit * (1 - limit) * (window.variance_factor(recent)[..., None] + n * effect_variance),
            skew=1 - 2 * limit,
            usual_variance=usual_n / self.effective_windows(block)[:, None] * limit * (1 - limit),
            exposure=n,
            allowance=n * allowed,
        )

    def restarted(self, running: Floats, *, is_steady: bool) -> Floats:
        """With no baselines. If no weekly pattern is to be expected, the first week is compared too."""
        running = running.copy()
        running[:, _MODEL_AGE:], running[:, _IS_STEADY] = 0, is_steady
        return running

    def has_seen_a_week(self, running: Floats) -> bool:
        return bool(running[:, _MODEL_AGE].max() > 7 - 1e-6 or running[:, _IS_STEADY].any())

    def copy_baselines(self, source: Floats, target: Floats, cells: Bools) -> None:
        target[cells, self._baselines] = source[cells, self._baselines]
