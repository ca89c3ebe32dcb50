"""A parity check in which some groups are estimated."""

import numpy as np

from fairmon.auditing.pooling.estimated import siblings_in
from fairmon.config import Monitor
from fairmon.incidents.drift import rates
from fairmon.incidents.drift.block import WindowBlock
from fairmon.incidents.drift.cusum import WindowStatistics
from fairmon.incidents.drift.estimated.places import only_with_places
from fairmon.incidents.drift.parity import ParitySignal, Side, smoothed
from fairmon.incidents.drift.rates import RateSums, with_squares
from fairmon.incidents.drift.signal import excess_weight_variance, ratio
from fairmon.metrics.arrays import Floats, Ints
from fairmon.metrics.distributions import ndtri
from fairmon.metrics.groups import Groups
from fairmon.metrics.intervals import Limits, clopper_pearson
from fairmon.metrics.means import DEFINITIONS
from fairmon.metrics.membership.estimate_sums import EstimateSums
from fairmon.metrics.membership.limits import FEWEST_EFFECTIVE, MOST_UNSEEN

# A rate's features are followed by its unseen rows, and by products with each category: of all rows, then of hits.
_UNSEEN = rates.N_FEATURES


class EstimatedParitySignal(ParitySignal):
    def __init__(self, check: str, monitor: Monitor, groups: Groups) -> None:
        super().__init__(check, monitor, groups)
        self.siblings = siblings_in(groups, monitor)
        self._is_estimated = self.siblings.is_estimated[:, None, None]
        self.n_running = (_UNSEEN + 1 + 2 * self.siblings.n_categories) * len(self.metrics)
        self.is_weighted = False  # A signed weight is large for good reason, and is never scaled down.

    def rate_features(self, block: WindowBlock, metric: str) -> Floats:
        assert block.totals.estimate_sums is not None
        sums, own, (_, counted, over) = (
            EstimateSums(block.totals.estimate_sums),
            super().rate_features(block, metric),
            DEFINITIONS[metric],
        )
        hits = [state for state in over if (state in counted) != self.complemented]
        unseen = RateSums(own).rows * ratio(sums.unseen_rows, block.totals.n_rows)
        products = (sums.products[..., states, :].sum(axis=-2) for states in (over, hits))
        return np.concatenate([own, unseen[..., None], *products], axis=2)

    def volume(self, running: Floats) -> Floats:
        """Expected rows, since a signed weight can be below 0."""
        return sum((RateSums(sums).rows for sums in super()._split(running)), np.zeros(running.shape[:-1]))

    def _split(self, features: Floats) -> list[Floats]:
        """An ordinary group's squares are the sum of its products. An estimated one that is unseen has no rows."""
        found = []
        for sums in super()._split(features):
            is_seen = sums[..., _UNSEEN] <= MOST_UNSEEN * RateSums(sums).rows
            exact = with_squares(sums, *_products(sums).sum(axis=-1).clip(0))
            found.append(np.where(self._is_estimated, sums * is_seen[..., None], exact))
        return found

    def statistics(self, now: Floats, running: Floats, block: WindowBlock) -> WindowStatistics:
        now, parts = self.usable(now, block), []
        for rate in self._rates:
            found = self._compare(*self._sides(rate, now, running, block))
            noise = self._extra_noise(self._split(now)[rate], self._split(running)[rate], block)
            parts.append(WindowStatistics(**{name: values / noise for name, values in vars(found).items()}))
        return only_with_places(WindowStatistics.joined(parts), self.siblings.is_estimated, block)

    def _side(self, now: Floats, running: Floats, block: WindowBlock) -> Side:
        """A window's signed weight can be near 0, so its hits are never divided by it.

        Its rate is the recent one, plus its surplus of hits over the weight that so many rows usually have. That can
        lie outside 0 to 1, and it is right on average however small the window.
        """
        window, recent = RateSums(now[:, :, None]), RateSums(running[:, 1:, None])
        weight, recent_rows = window.rows * ratio(recent.weight, recent.rows), _effective_rows(recent)
        rows = weight * ratio(recent_rows, recent.weight)
        rate = recent.rate + ratio(window.hits - recent.rate * window.weight, weight)
        estimated = Side(
            rows=rows,
            rate=rate,
            smoothed_rate=smoothed(rows, rate.clip(0, 1), recent.rate),
            variance_factor=excess_weight_variance(weight, window.squares, ratio(recent.squares, recent.weight)),
            usual_rows=recent_rows / self.effective_windows(block)[:, None],
            usual_rate=recent.rate,
        )
        exact = vars(super()._side(now, running, block))
        return Side(**{name: np.where(self._is_estimated, own, exact[name]) for name, own in vars(estimated).items()})

    def _with_eligible_siblings(self, sums: Floats) -> Floats:
        """(All rows, hits) x group x window: each group's products with those that may be a peer, itself included."""
        counts = self.peers.eligible[:, None] & (RateSums(sums).squares > 0)
        return np.asarray((_products(sums) * counts[self.siblings.of_group].swapaxes(1, 2)).sum(axis=-1))

    def _other_peers(self, sums: Floats) -> Floats:
        own, eligible = RateSums(sums), self.peers.eligible[:, None]
        squares = (
            (self._all_peers(products) - eligible * (2 * products - with_itself)).clip(0)
            for products, with_itself in zip(
                self._with_eligible_siblings(sums), (own.squares, own.hit_squares), strict=True
            )
        )
        others = with_squares(self._all_peers(sums) - sums * eligible[..., None], *squares)
        return np.where(self._is_estimated, others, super()._other_peers(sums))

    def _extra_noise(self, now: Floats, running: Floats, block: WindowBlock) -> Floats:
        """Group x window x stream: how many times as noisy a comparison is as one of independent binomial rates.

        Other groups' outcomes add noise of their own, and what one group gains by chance its siblings lose.
        """
        best, recent = self._best_peer(now, running, block), running[:, 1:]
        own = RateSums(recent[:, :, None])
        peer = RateSums(np.stack([recent[best, np.arange(len(block))], self._other_peers(recent)], axis=2))
        with_best = (_products(recent) * (self.siblings.of_group[:, None] == best[..., None])).sum(axis=-1)
        with_itself = np.stack([own.squares, own.hit_squares])[..., 0] * self.peers.eligible[:, None]
        shared = np.stack([with_best, self._with_eligible_siblings(recent) - with_itself], axis=-1)

        upper, lower = (own, peer) if self.high_is_harm else (peer, own)
        apart = self.slope**2 * _variance(upper) + _variance(lower)
        together = apart - 2 * self.slope * _covariance(own, peer, *shared)
        binomial = self._at_tolerance(_effective_rows(upper), upper.rate, _effective_rows(lower), lower.rate)
        noise = np.maximum(ratio(together, apart), ratio(together * binomial.exposure**2, binomial.variance))
        return np.where(self._is_estimated, noise.clip(1), 1)

    def pooled_limits(self, sums: RateSums, groups: list[int], tail: float) -> tuple[Limits, Floats | float]:
        if not self.siblings.is_estimated[groups[1]]:
            return super().pooled_limits(sums, groups, tail)
        size = ratio(sums.weight**2, sums.squares * sums.inflation).clip(1e-9)
        (low, high), error = clopper_pearson(sums.rate, size, np.array(tail)), np.sqrt(_variance(sums))
        margin = np.where(sums.weight > 0, -ndtri(tail) * error, 1)
        limits = np.minimum(low, sums.rate - margin).clip(0), np.maximum(high, sums.rate + margin).clip(0, 1)
        is_sibling: Ints = self.siblings.of_group[groups[1]] == np.array(groups[2:], int)[:, None]
        shared = (_products(sums.sums[1])[:, None] * is_sibling).sum(axis=-1)
        covariance = _covariance(RateSums(sums.sums[1:2]), RateSums(sums.sums[2:]), *shared)
        return limits, ratio(covariance, error[1] * error[2:]).clip(-1, 1)


def _products(sums: Floats) -> Floats:
    """(All rows, hits) x the leading axes x category."""
    return np.stack(np.split(sums[..., _UNSEEN + 1 :], 2, axis=-1))


def _effective_rows(sums: RateSums) -> Floats:
    """There are none while the weight itself is mostly noise."""
    size = ratio(sums.weight.clip(0) ** 2, sums.squares)
    return np.asarray(size * (size >= FEWEST_EFFECTIVE) / sums.inflation)


def _variance(sums: RateSums) -> Floats:
    return _covariance(sums, sums, sums.squares, sums.hit_squares).clip(0)


def _covariance(first: RateSums, second: RateSums, products: Floats, hit_products: Floats) -> Floats:
    """Of two rates, from the products of their rows' weights."""
    deviations = (
        hit_products * (1 - first.rate) * (1 - second.rate) + (products - hit_products) * first.rate * second.rate
    )
    return ratio(deviations * np.sqrt(first.inflation * second.inflation), first.weight.clip(0) * second.weight)
