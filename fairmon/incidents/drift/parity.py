"""A parity check: each group's rates against those of two peers, the best and the largest.

Earlier windows choose the peers, so a peer's luck in this window is no evidence against the others.
"""

from dataclasses import fields
from itertools import pairwise

import numpy as np

from fairmon.auditing.verdicts.judge import peers_of
from fairmon.auditing.verdicts.verdict import NO_GROUP
from fairmon.config import Monitor
from fairmon.config.checks import PARITY_CHECKS
from fairmon.incidents.drift import rates
from fairmon.incidents.drift.block import Block
from fairmon.incidents.drift.cusum import Contrast
from fairmon.incidents.drift.rates import RateSums, rate_features
from fairmon.incidents.drift.signal import Signal, ratio
from fairmon.metrics.arrays import Floats, Ints, divide, offsets_of
from fairmon.metrics.groups import Groups

# Standard errors by which a rate is doubted: over earlier windows, and in this one, where a peer may have leapt ahead.
_DOUBT_BEFORE, _DOUBT_NOW = 2.0, 4.0
# A window's variance rests on its own rate, and on the recent rate as if that were this many rows.
_PRIOR_ROWS = 20
# A peer with no rows is gone, for that window, if its usual share would have been this many.
_MISSED_ROWS = 5


class Parity(Signal):
    """Within the tolerance means `slope * upper - lower <= gap`. The peer's rate is the upper one, unless `swapped`."""

    columns = rates.COLUMNS

    def __init__(self, check: str, monitor: Monitor, groups: Groups) -> None:
        super().__init__(check, monitor, monitor.false_alarms_per_year)
        parity, tolerance = PARITY_CHECKS[check], monitor.tolerances[check]
        assert tolerance is not None
        self.metrics, self.needs_labels, self.is_ratio = parity.metrics, parity.needs_labels, parity.is_ratio
        self.tiers = np.zeros(2 * len(self.metrics), np.int64)
        self.complemented = parity.complemented(monitor.favorable_decision)
        self.swapped = parity.high_is_harm(monitor.favorable_decision)
        self.slope, self.gap = (1.0, tolerance)
        if parity.is_ratio:
            self.slope, self.gap = (1 / tolerance if self.swapped else tolerance), 0.0
        self.eligible = peers_of(groups, monitor).eligible
        self._families = [slice(*ends) for ends in pairwise(offsets_of(np.bincount(groups.family)))]

    def features(self, block: Block) -> Floats:
        return np.concatenate([rate_features(block, m, complement=self.complemented) for m in self.metrics], axis=2)

    def contrast(self, now: Floats, memory: Floats, block: Block) -> Contrast:
        each = [self._compare(*sums, block) for sums in zip(self._split(now), self._split(memory), strict=True)]
        return Contrast(*(np.concatenate([getattr(one, f.name) for one in each], axis=2) for f in fields(Contrast)))

    def reference(self, group: int, stream: int, now: Floats, memory: Floats) -> int | None:
        rate, which = divmod(stream, 2)
        peer = int(self._peers(self._split(now)[rate], self._split(memory)[rate])[group, -1, which])
        return None if peer == NO_GROUP else peer

    def figure_at(self, beyond: Floats, now: Floats, memory: Floats) -> Floats:
        """The mildest gap or ratio that takes each group this far (group x stream) beyond the tolerance, or NaN."""
        each = zip(self._split(now), self._split(memory), strict=True)
        peer = np.concatenate([RateSums(sums).rate[self._peers(sums, past)[:, 0], 0] for sums, past in each], axis=1)
        own = (peer + self.gap + beyond) / self.slope if self.swapped else self.slope * peer - self.gap - beyond
        own = np.where((own >= 0) & (own <= 1), own, np.nan)
        if not self.is_ratio:
            return np.asarray(np.fmin.reduce(np.abs(own - peer), axis=1))
        return np.asarray((np.fmin if self.swapped else np.fmax).reduce(divide(own, peer), axis=1))

    def _split(self, features: Floats) -> list[Floats]:
        return np.split(features, len(self.metrics), axis=2)

    def _compare(self, sums: Floats, memory: Floats, block: Block) -> Contrast:
        sums = sums * block.mature[..., None] if self.needs_labels else sums
        now, recent, peers = RateSums(sums), RateSums(memory[:, 1:]), self._peers(sums, memory)
        to_rows = recent.rows_per_weight
        n = now.weight * to_rows
        steady_rate = (n * now.rate + _PRIOR_ROWS * recent.rate) / (n + _PRIOR_ROWS)
        usual_n = recent.weight * to_rows / self.windows_remembered(block)
        table = np.stack([n, now.rate, steady_rate, now.noise_beside(recent), usual_n, recent.rate])
        own, peer = table[..., None], table[:, peers, np.arange(len(block))[:, None]] * (peers != NO_GROUP)
        upper, lower = (own, peer) if self.swapped else (peer, own)

        exposure, variance, skew, upper_rate = self._at_tolerance(upper[0], upper[2], lower[0], lower[2])
        return Contrast(
            excess=exposure * (self.slope * upper[1] - lower[1] - self.gap),
            variance=variance * np.maximum(upper[3], lower[3]),
            skew=skew,
            usual_variance=self._at_tolerance(upper[4], upper[5], lower[4], lower[5])[1],
            exposure=exposure,
            allowance=exposure * (self.gap + (1 - self.slope) * upper_rate),
        )

    def _at_tolerance(
        self, n_upper: Floats, upper: Floats, n_lower: Floats, lower: Floats
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """Exposure, variance, skew and the upper rate, at the nearest pair of rates that lies at the tolerance."""
        slope, gap = self.slope, self.gap
        upper = ratio(n_upper * upper + slope * n_lower * (lower + gap), n_upper + slope**2 * n_lower).clip(gap, 1)
        lower = slope * upper - gap
        # What one row of each side adds to the excess. Together they make 1.
        of_upper, of_lower = (ratio(rows, slope * n_lower + n_upper) for rows in (slope * n_lower, n_upper))
        from_upper = n_upper * of_upper**2 * upper * (1 - upper)
        from_lower = n_lower * of_lower**2 * lower * (1 - lower)
        third = from_upper * of_upper * (1 - 2 * upper) - from_lower * of_lower * (1 - 2 * lower)
        return n_lower * of_lower, from_upper + from_lower, ratio(third, from_upper + from_lower), upper

    def _peers(self, sums: Floats, memory: Floats) -> Ints:
        """Group x window x (the best peer, the largest peer)."""
        now, before = RateSums(sums), RateSums(memory[:, :-1])
        merit = np.maximum(self._surely_as_good(before, _DOUBT_BEFORE), self._surely_as_good(now, _DOUBT_NOW))
        size = RateSums(memory[:, 1:]).rows
        # A peer that is absent by chance keeps its place, or a worse one would stand in and hide the gap.
        is_gone = (now.rows == 0) & (ratio(size, size[0]) * now.rows.max(axis=0) > _MISSED_ROWS)
        usable = self.eligible[:, None] & (size > 0) & ~is_gone
        return np.stack([self._best_other(np.where(usable, values, -np.inf)) for values in (merit, size)], axis=2)

    def _surely_as_good(self, sums: RateSums, doubt: float) -> Floats:
        """A lower limit of the rate, with higher as better. The arcsine scale keeps it true for few events."""
        n, good = sums.weight * sums.rows_per_weight, 1 - sums.rate if self.swapped else sums.rate
        return np.asarray(np.arcsin(np.sqrt(good)) - doubt / np.sqrt(4 * n + 1e-6))

    def _best_other(self, merit: Floats) -> Ints:
        best, windows = np.empty(merit.shape, np.int64), np.arange(merit.shape[1])
        for family in self._families:
            values = merit[family].round(9)  # so that rounding errors break no ties
            first = values.argmax(axis=0)
            best[family] = np.where(values[first, windows] > -np.inf, first + family.start, NO_GROUP)
            values[first, windows] = -np.inf
            second = values.argmax(axis=0)
            best[first + family.start, windows] = np.where(
                values[second, windows] > -np.inf, second + family.start, NO_GROUP
            )
        return best
