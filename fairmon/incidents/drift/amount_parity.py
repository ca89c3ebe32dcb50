"""`mean_gap` and `error_ratio`: the streams of parity.py, for a mean of amounts in place of a rate."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairmon.config import Monitor
from fairmon.config.checks import AMOUNT_CHECKS
from fairmon.incidents.drift import amount_noise
from fairmon.incidents.drift.amount_noise import CROSS, INFLATED, N_COMMON, SQUARES, TOTAL, WEIGHT, Memory, own, shared
from fairmon.incidents.drift.block import WindowBlock
from fairmon.incidents.drift.cusum import WindowStatistics
from fairmon.incidents.drift.parity import ParitySignal, Side
from fairmon.incidents.drift.rates import RateSums
from fairmon.incidents.drift.signal import ratio
from fairmon.metrics.arrays import Bools, Floats
from fairmon.metrics.groups import Groups
from fairmon.metrics.means import ALL, LABELLED

# The sums of w x² and of (w x)². The last is the least variance of a row, times the sum of w².
_SECOND, _WEIGHTED_SECOND, _LEAST, _N_SUMS = range(N_COMMON, N_COMMON + 4)


class MeanSums(RateSums):
    """Its `rate` is a mean of amounts."""

    @cached_property
    def rate(self) -> Floats:
        return ratio(self.sums[..., TOTAL], self.weight)

    @cached_property
    def weight_per_row(self) -> Floats:
        return ratio(self.squares, self.weight)

    def scatter(self, centre: Floats) -> Floats:
        """The sum of w² (x - centre)²."""
        second = self.sums[..., _WEIGHTED_SECOND]
        scatter = second - 2 * centre * self.sums[..., CROSS] + centre**2 * self.squares
        return np.where(scatter > 1e-12 * second, scatter, 0)

    @property
    def row_variance(self) -> Floats:
        return ratio(np.maximum(self.scatter(self.rate), self.sums[..., _LEAST]), self.squares)

    @property
    def variance(self) -> Floats:
        """That of the amounts themselves, by their weights."""
        second = ratio(self.sums[..., _SECOND], self.weight)
        return np.where(second - self.rate**2 > 1e-12 * second, second - self.rate**2, 0)


@dataclass(frozen=True)
class MeanSide(Side):
    row_variance: Floats  # as learnt. The window's own rows show `variance_factor` times as much.


class AmountParitySignal(ParitySignal):
    """A gap is in standard deviations of all peers' scores together, and a ratio is of mean absolute errors."""

    sums_of = MeanSums

    def _set_rule(self, monitor: Monitor, groups: Groups) -> None:
        check, self._whole = AMOUNT_CHECKS[self.check], groups.whole
        self.metrics, self.needs_labels, self.is_ratio = check.metrics, check.needs_labels, check.is_ratio
        self.column = "amount_errors" if check.needs_labels else "amount_scores"
        self.lists, self.n_running = ("state_rows", self.column), 2 * _N_SUMS + 2
        self.high_is_harm = check.is_ratio or not monitor.favorable_decision

    def features(self, block: WindowBlock) -> Floats:
        powers = getattr(block.totals, self.column)
        weight, total, second, squares, cross, weighted_second = (powers[..., k] for k in (0, 1, 2, 5, 6, 7))
        rows = block.totals.state_rows[..., LABELLED if self.needs_labels else ALL].sum(axis=2)
        size = [weight, total]
        if not self.needs_labels:
            scatter = np.maximum(second * weight - total**2, 0)
            size = [weight * (rows > 1), np.sqrt(scatter * ratio(rows, rows - 1))]
        common = [weight, total, squares, cross, rows, block.inflated(weight, *self.metrics), *size]
        return amount_noise.as_features(np.stack([*common, second, weighted_second, np.zeros(rows.shape)], axis=2))

    def accumulate(self, before: Floats, features: Floats, block: WindowBlock, in_incident: Bools) -> Floats:
        """The unit of a gap is that of everyone's scores, but the errors of a group with an incident guide nobody."""
        is_shared = ~in_incident | in_incident.all() | (not self.is_ratio)
        return Memory(_scatter, _tamed, self.decay).accumulate(before, features, is_shared)

    def statistics(self, now: Floats, running: Floats, block: WindowBlock) -> WindowStatistics:
        now = self.usable(now, block)
        own_side, peer = self._sides(0, now, running, block)
        upper, lower = (own_side, peer) if self.high_is_harm else (peer, own_side)
        assert isinstance(upper, MeanSide)
        assert isinstance(lower, MeanSide)
        whole, in_window = MeanSums(self._of_peers(running)[:, :, None]), MeanSums(own(now)[self._whole, :, None])
        growth = amount_noise.growth(in_window.variance, whole.variance)
        # A gap of 1 is a standard deviation, or a doubling of the errors that the tolerance allows.
        one = lower.usual_rate if self.is_ratio else np.sqrt(whole.variance * growth)
        per_unit = ratio(np.array(1.0), np.sqrt(whole.row_variance))

        def weighed(n_upper: Floats, n_lower: Floats) -> tuple[Floats, Floats, Floats]:
            """The weight of the difference, and the variance that each side then brings."""
            weight = ratio(n_upper * n_lower, self.slope**2 * n_lower + n_upper) * per_unit
            of_upper = ratio((self.slope * weight) ** 2 * upper.row_variance, n_upper)
            return weight, of_upper, ratio(weight**2 * lower.row_variance, n_lower)

        weight, of_upper, of_lower = weighed(upper.rows, lower.rows)
        statistics = WindowStatistics(
            excess=weight * (self.slope * upper.rate - lower.rate - self.gap * one),
            variance=of_upper + of_lower,
            skew=np.zeros(weight.shape),
            usual_variance=np.add(*weighed(upper.usual_rows, lower.usual_rows)[1:]),
            exposure=weight * one,
            allowance=weight * one * (self.gap + 1 / self.slope - 1),
        )
        seen = of_upper * upper.variance_factor + of_lower * lower.variance_factor
        return amount_noise.allowing_for_tails(statistics, seen, np.minimum(seen, statistics.variance * growth))

    def is_out_of_reach(self, group: int, stream: int, now: Floats, running: Floats, block: WindowBlock) -> bool:
        return False

    def figure_at(self, beyond: Floats, now: Floats, running: Floats, block: WindowBlock) -> Floats:
        least = beyond.min(axis=1)
        return np.asarray((1 + least) / self.slope if self.is_ratio else self.gap + least)

    def _of_peers(self, running: Floats) -> Floats:
        """For each group and window: what was known of all its peers together."""
        return shared(amount_noise.known_before(running))[self._whole]

    def _of_rate(self, rate: int, now: Floats, running: Floats) -> tuple[Floats, Floats]:
        """The groups' own sums, with the variance of all peers as the least that any can have."""
        peers = self._of_peers(running)
        least = MeanSums(peers).row_variance * amount_noise.doubt(peers)
        now, running = own(now).copy(), own(running).copy()
        now[..., _LEAST] = least * now[..., SQUARES]
        running[..., _LEAST] = np.concatenate([least, least[:, -1:]], axis=1) * running[..., SQUARES]
        return now, running

    def _side(self, now: Floats, running: Floats, block: WindowBlock) -> Side:
        window, recent = MeanSums(now[:, :, None]), MeanSums(running[:, 1:, None])
        known, rows = MeanSums(amount_noise.known_before(running)[:, :, None]), window.weight * recent.rows_per_weight
        variance = np.maximum(known.row_variance, ratio(window.sums[..., _LEAST], window.squares))
        seen = ratio(window.scatter(known.rate) * window.sums[..., INFLATED] * rows, window.weight**3)
        usual_rows = recent.effective_rows / self.effective_windows(block)[:, None]
        return MeanSide(rows, window.rate, window.rate, ratio(seen, variance), usual_rows, recent.rate, variance)

    def _row_variance(self, side: Side, previous: RateSums) -> Floats:
        assert isinstance(side, MeanSide)
        return side.row_variance

    def _standing_in(self, latest: RateSums, rows: Floats, peers: Side) -> dict[str, Floats]:
        assert isinstance(latest, MeanSums)
        factor = ratio(ratio(latest.scatter(peers.usual_rate), latest.squares), self._row_variance(peers, latest))
        return {"variance_factor": factor}

    def _lower_limit(self, sums: RateSums, standard_errors: Floats | float) -> Floats:
        """On a scale that keeps their order, and on which no amount is as low as having no past."""
        assert isinstance(sums, MeanSums)
        error = np.sqrt(sums.row_variance / (sums.effective_rows + 1e-4))
        return np.asarray(np.arcsinh((-sums.rate if self.high_is_harm else sums.rate) - standard_errors * error))


def _centre(sums: Floats, known: Floats) -> Floats:
    """Each cell's usual mean. A new cell has everyone's, and in a first window the middle cell's."""
    if not (is_known := known[:, WEIGHT] > 0).any():
        means = MeanSums(sums[sums[:, WEIGHT] > 0]).rate
        return np.full(len(sums), np.sort(means)[(len(means) - 1) // 2] if len(means) else 0.0)
    return np.where(is_known, MeanSums(known).rate, known[:, TOTAL].sum() / known[:, WEIGHT].sum())


def _scatter(sums: Floats, known: Floats) -> tuple[Floats, Floats]:
    return MeanSums(sums).scatter(_centre(sums, known))[:, None], sums[:, [SQUARES]]


def _tamed(now: Floats, known: Floats, kept: Floats) -> Floats:
    """Each amount is drawn towards the centre."""
    factor, tamed = np.sqrt(kept[:, 0]), now.copy()
    shift = (1 - factor) * _centre(now, known)
    for weight, first, second in ((WEIGHT, TOTAL, _SECOND), (SQUARES, CROSS, _WEIGHTED_SECOND)):
        tamed[:, first] = factor * now[:, first] + shift * now[:, weight]
        tamed[:, second] = factor**2 * now[:, second] + shift * (factor * now[:, first] + tamed[:, first])
    return tamed
