"""Calibration, or predictive parity for raw scores.

ECCE passes the tolerance exactly when the residuals in some range of scores do, so there is one stream for each
direction and range.
"""

import numpy as np

from fairmon.config import Monitor
from fairmon.incidents.drift.block import EVERYONE, WindowBlock
from fairmon.incidents.drift.cusum import WindowStatistics
from fairmon.incidents.drift.signal import (
    SMALL_GROUPS_FIRST,
    Signal,
    equal_cuts,
    excess_weight_variance,
    ratio,
    sums_up_to,
    weight_per_effective_row,
)
from fairmon.incidents.drift.thresholds import RANGES, STREAM_TIERS, STRIPS, TIER_HANDICAP, range_factor
from fairmon.metrics.arrays import Floats
from fairmon.metrics.means import FN, LABELLED, TP
from fairmon.metrics.totals import BINS

# The positions of the features.
WEIGHT, SQUARES, ROWS, ERRORS, ERROR_SQUARES, INFLATED, POSITIVE_SQUARES = range(7)
BIN_WEIGHT, BIN_POSITIVE, BIN_SCORE = (slice(7 + k * BINS, 7 + (k + 1) * BINS) for k in range(3))
# For each tier of ranges. A part of a small group is smaller still, so its claim on the budget is stronger.
_POWERS = (SMALL_GROUPS_FIRST, 1.0, 0.8)
_NARROW_WITHIN = 2.0  # standard errors
# The stream of outcomes above the scores, over all of them.
ALL_SCORES = 0
# From sums up to each cut, to sums over each range.
TO_RANGES = (np.eye(STRIPS + 1)[RANGES[:, 1]] - np.eye(STRIPS + 1)[RANGES[:, 0]]).T


class CalibrationSignal(Signal):
    kind = "scores"
    lists: tuple[str, ...] = ("bin_weight", "bin_positive", "bin_score", "state_rows", "state_weight", "state_squares")
    tiers = STREAM_TIERS
    directions = np.repeat([1, -1], len(RANGES))
    n_running = BIN_SCORE.stop
    needs_labels = True

    def __init__(self, check: str, monitor: Monitor) -> None:
        super().__init__(check, monitor, monitor.false_alarms_per_year)
        self.is_relative = monitor.raw_score

    def features(self, block: WindowBlock) -> Floats:
        totals = block.totals
        weight, positive, score = totals.bin_weight, totals.bin_positive, totals.bin_score
        scalars = {
            WEIGHT: weight.sum(axis=2),
            SQUARES: totals.state_squares[..., LABELLED].sum(axis=2),
            ROWS: totals.n_labelled,
            ERRORS: (positive + ratio(score, weight) * (score - 2 * positive)).sum(axis=2),
            ERROR_SQUARES: totals.residual_squares,
            INFLATED: block.inflated(weight.sum(axis=2), "residual"),
            POSITIVE_SQUARES: totals.state_squares[..., [FN, TP]].sum(axis=2),
        }
        return np.concatenate(
            [np.stack([scalars[k] for k in sorted(scalars)], axis=2), weight, positive, score], axis=2
        )

    def statistics(self, now: Floats, running: Floats, block: WindowBlock) -> WindowStatistics:
        recent, tolerance = running[:, 1:], block.tolerance[:, None]
        per_row = weight_per_effective_row(*(recent[..., k] for k in (WEIGHT, SQUARES, ROWS, ERRORS, ERROR_SQUARES)))
        to_rows = ratio(recent[..., WEIGHT], per_row * recent[..., INFLATED])[..., None]

        recent_score = ratio(recent[..., BIN_SCORE], recent[..., BIN_WEIGHT])
        recent_variance = _variance(recent)
        mass = recent_variance + tolerance * recent[..., BIN_WEIGHT]
        cuts = equal_cuts(mass, STRIPS)

        def in_ranges(per_bin: Floats) -> Floats:
            return np.asarray(sums_up_to(cuts, per_bin) @ TO_RANGES)

        residual = in_ranges(self._residuals(now))
        skew = ratio(in_ranges(mass * (1 - 2 * recent_score)), in_ranges(mass)).clip(-1, 1)
        skew = np.concatenate([skew, -skew], axis=2)

        def variance_at_tolerance(per_bin: Floats, total: Floats) -> Floats:
            # The outcomes that the tolerance allows for are spread as a shift in log odds would spread them.
            allowed = tolerance * total
            return np.asarray(np.maximum(np.tile(in_ranges(per_bin), 2) + skew * allowed, allowed))

        total, counted = now[..., WEIGHT, None], to_rows * block.mature[..., None]
        uneven = np.tile(ratio(_weight_per_row_in_ranges(recent, skew[..., : len(RANGES)]), per_row[..., None]), 2)
        unusual = np.maximum(excess_weight_variance(now[..., WEIGHT], now[..., SQUARES], per_row)[..., None], uneven)
        usual = variance_at_tolerance(recent_variance, recent[..., WEIGHT, None])
        return WindowStatistics(
            excess=(np.concatenate([residual, -residual], axis=2) - tolerance * total) * counted,
            variance=variance_at_tolerance(_variance(now), total) * (counted * unusual),
            skew=skew,
            usual_variance=usual * (to_rows / self.effective_windows(block)[:, None]),
            exposure=total * counted,
            allowance=tolerance * total * counted,
        )

    def thresholds(self, statistics: WindowStatistics, recent: Floats, block: WindowBlock) -> Floats:
        variance, usual = statistics.variance[..., ALL_SCORES], statistics.usual_variance[..., ALL_SCORES]
        margin = ratio(statistics.allowance[..., ALL_SCORES], variance) * np.sqrt(usual)
        factor = range_factor(margin.T[:, None] / self.sizes[:, None], self._narrowness(recent, block).T[:, None])
        shared = self._shared_thresholds(self.volume(recent), block, *_POWERS)
        return np.asarray(shared + TIER_HANDICAP[:, None] + factor[:, :, None])

    def _narrowness(self, recent: Floats, block: WindowBlock) -> Floats:
        weight, variance = recent[..., WEIGHT], _variance(recent)
        cuts = equal_cuts(variance + block.tolerance[:, None] * recent[..., BIN_WEIGHT], 2)
        halves = np.diff(sums_up_to(cuts, self._residuals(recent)))
        per_weight = ratio(recent[..., SQUARES] * recent[..., INFLATED], weight**2)
        return narrowness(halves, block.tolerance * weight, variance.sum(axis=2) * per_weight)

    def _residuals(self, sums: Floats) -> Floats:
        """In each bin. With raw scores they are relative to everyone's, which leaves out an incident's rows too."""
        residuals, weight = sums[..., BIN_POSITIVE] - sums[..., BIN_SCORE], sums[..., BIN_WEIGHT]
        return residuals - weight * ratio(residuals[EVERYONE], weight[EVERYONE]) if self.is_relative else residuals


def narrowness(halves: Floats, allowed: Floats, variance: Floats) -> Floats:
    """From 0 to 1: how like the recent residuals are to one half of the scores at the tolerance, and one at 0."""
    sizes = np.abs(halves)
    distance = np.hypot(np.maximum(allowed - sizes.max(axis=2), 0), sizes.min(axis=2))
    # A half has half of the variance, and fading weights halve that again.
    return np.exp(-ratio(distance**2, 2 * _NARROW_WITHIN**2 * (variance / 4)))


def _variance(sums: Floats) -> Floats:
    """In each bin: that of the outcomes, were the scores right."""
    return sums[..., BIN_SCORE] * (1 - ratio(sums[..., BIN_SCORE], sums[..., BIN_WEIGHT]))


def _weight_per_row_in_ranges(recent: Floats, skew: Floats) -> Floats:
    """Where weights go with the label, the noise at low scores is that of the positives' weights, and so on."""
    positives, squares = recent[..., BIN_POSITIVE].sum(axis=2), recent[..., POSITIVE_SQUARES]
    of_positives = ratio(squares, positives)[..., None]
    of_negatives = ratio(recent[..., SQUARES] - squares, (recent[..., WEIGHT] - positives).round(9))[..., None]
    return (of_positives * (1 + skew) + of_negatives * (1 - skew)) / 2
