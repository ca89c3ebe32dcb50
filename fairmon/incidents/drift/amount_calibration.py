"""Calibration of amounts: the streams of calibration.py, with each score bin's variance learnt from rows."""

import numpy as np

from fairmon.incidents.drift import amount_noise
from fairmon.incidents.drift.amount_noise import INFLATED, N_COMMON, ROWS, SQUARES, TOTAL, WEIGHT, Memory, own, shared
from fairmon.incidents.drift.block import EVERYONE, WindowBlock
from fairmon.incidents.drift.calibration import TO_RANGES, CalibrationSignal, narrowness
from fairmon.incidents.drift.cusum import WindowStatistics
from fairmon.incidents.drift.signal import equal_cuts, ratio, sums_up_to
from fairmon.incidents.drift.thresholds import RANGES, STRIPS
from fairmon.metrics.arrays import Bools, Floats
from fairmon.metrics.means import LABELLED
from fairmon.metrics.totals import BINS

# For each bin, the sums of w, of w² if its rows weigh as the cell's others do, of w r and of (w r)².
_BIN_WEIGHT, _BIN_MASS, _BIN_RESIDUAL, _BIN_SQUARES = (
    slice(N_COMMON + k * BINS, N_COMMON + (k + 1) * BINS) for k in range(4)
)
# Everyone's variance in a bin leans to that over all bins, as if that were this many of its rows.
_PRIOR_ROWS = 20
# Calibration needs no total, so that place counts the outcomes other than 0. With this many, a variance counts double.
# Until some have come, it counts as if one outcome in a thousand were more than 0.
_EVENTS, _DOUBTFUL_EVENTS, _MOST_DOUBT = TOTAL, 30, 1000
# Strips go by rows too, or the low scores of a skewed amount, which vary little, would all share one.
_ROWS_SHARE = 0.3


class AmountCalibrationSignal(CalibrationSignal):
    lists = (
        *("bin_weight", "bin_positive", "bin_score", "bin_residual_squares"),
        *("amount_errors", "amount_residuals", "state_rows", "state_squares"),
    )
    n_running = 2 * _BIN_SQUARES.stop + 2

    def features(self, block: WindowBlock) -> Floats:
        totals = block.totals
        assert totals.amount_errors is not None
        assert totals.bin_residual_squares is not None
        weight, squares = totals.bin_weight.sum(axis=2), totals.state_squares[..., LABELLED].sum(axis=2)
        unused, inflated = np.zeros(weight.shape), block.inflated(weight, "residual")
        filled, nonzero = (np.count_nonzero(sums, axis=2) for sums in (totals.bin_weight, totals.bin_positive))
        events = np.where(nonzero == filled, totals.n_labelled, nonzero)
        common = [weight, events, squares, unused, totals.n_labelled, inflated, weight, totals.amount_errors[..., 1]]
        mass, residuals = totals.bin_weight * ratio(squares, weight)[..., None], totals.bin_positive - totals.bin_score
        by_bin = [totals.bin_weight, mass, residuals, totals.bin_residual_squares]
        return amount_noise.as_features(np.concatenate([np.stack(common, axis=2), *by_bin], axis=2))

    def accumulate(self, before: Floats, features: Floats, block: WindowBlock, in_incident: Bools) -> Floats:
        """The errors of a group that has an incident are no guide to the others'."""
        return Memory(_scatter, _tamed, self.decay).accumulate(before, features, ~in_incident | in_incident.all())

    def statistics(self, now: Floats, running: Floats, block: WindowBlock) -> WindowStatistics:
        now, recent, known = own(now), own(running)[:, 1:], amount_noise.known_before(running)
        variances = _variances_per_weight(known)
        cuts = equal_cuts(_strip_mass(recent, variances), STRIPS)

        def in_ranges(per_bin: Floats) -> Floats:
            return np.asarray(sums_up_to(cuts, per_bin) @ TO_RANGES)

        def expected(sums: Floats) -> Floats:
            return np.maximum(*(in_ranges(sums[..., _BIN_WEIGHT] * variance) for variance in variances))

        # In standard deviations of one of the group's usual rows.
        usual, inflation = expected(recent), ratio(recent[..., [INFLATED]], recent[..., [WEIGHT]])
        size = ratio(recent[..., [WEIGHT]] ** 2, recent[..., [SQUARES]])
        unit = ratio(np.sqrt(ratio(size, usual[..., :1])), inflation)
        counted = unit * block.mature[..., None]
        to_variance = inflation * counted**2

        exposure, residual = now[..., [WEIGHT]] * counted, in_ranges(now[..., _BIN_RESIDUAL]) * counted
        allowance, squares = block.tolerance[:, None] * exposure, now[..., _BIN_SQUARES]
        statistics = WindowStatistics(
            excess=np.concatenate([residual, -residual], axis=2) - allowance,
            variance=np.tile(expected(now) * to_variance, 2),
            skew=np.zeros((*exposure.shape[:2], 2 * len(RANGES))),
            usual_variance=np.tile(usual * inflation * unit**2 / self.effective_windows(block)[:, None], 2),
            exposure=exposure,
            allowance=allowance,
        )
        but_largest = squares * (np.arange(BINS) != squares.argmax(axis=2)[..., None])
        seen, broad = (np.tile(in_ranges(each) * to_variance, 2) for each in (squares, but_largest))
        # No single amount can explain the squares outside the bin that has most.
        growth = amount_noise.growth(broad[..., :1], statistics.variance[..., :1])
        return amount_noise.allowing_for_tails(statistics, seen, np.maximum(growth, growth[EVERYONE]))

    def _narrowness(self, recent: Floats, block: WindowBlock) -> Floats:
        sums, variances = own(recent), _variances_per_weight(recent)
        halves = np.diff(sums_up_to(equal_cuts(_strip_mass(sums, variances), 2), sums[..., _BIN_RESIDUAL]))
        variance = sums[..., _BIN_SQUARES].sum(axis=2) * ratio(sums[..., INFLATED], sums[..., WEIGHT])
        return narrowness(halves, block.tolerance * sums[..., WEIGHT], variance)


def _variances_per_weight(known: Floats) -> tuple[Floats, Floats]:
    """In each bin: by the group's own rows, and by everyone's. The larger sum over a range counts."""
    sums, everyone = own(known), shared(known)[EVERYONE]
    prior = _PRIOR_ROWS * ratio(everyone[:, [SQUARES]], everyone[:, [ROWS]])
    overall = ratio(everyone[:, _BIN_SQUARES].sum(axis=1, keepdims=True), everyone[:, [SQUARES]])
    per_mass = ratio(everyone[:, _BIN_SQUARES] + prior * overall, everyone[:, _BIN_MASS] + prior)
    if_rare = 1 + _DOUBTFUL_EVENTS / (everyone[:, _EVENTS] + _DOUBTFUL_EVENTS / _MOST_DOUBT)
    doubt = np.maximum(amount_noise.doubt(everyone), if_rare)
    by_everyone = per_mass * doubt[:, None] * ratio(sums[..., [SQUARES]], sums[..., [WEIGHT]])
    return ratio(sums[..., _BIN_SQUARES], sums[..., _BIN_WEIGHT]), by_everyone


def _strip_mass(recent: Floats, variances: tuple[Floats, Floats]) -> Floats:
    weight = recent[..., _BIN_WEIGHT]
    of_rows, of_variance = (ratio(x, x.sum(axis=2, keepdims=True)) for x in (weight, weight * variances[1]))
    return _ROWS_SHARE * of_rows + (1 - _ROWS_SHARE) * of_variance


def _scatter(sums: Floats, _known: Floats) -> tuple[Floats, Floats]:
    return sums[:, _BIN_SQUARES], sums[:, _BIN_MASS]


def _tamed(now: Floats, _known: Floats, kept: Floats) -> Floats:
    tamed = now.copy()
    tamed[:, _BIN_SQUARES] *= kept
    tamed[:, _BIN_RESIDUAL] *= np.sqrt(kept)
    return tamed
