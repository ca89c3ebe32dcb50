"""Compare each group's rate with its peers' rates."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairmon.auditing.verdicts.verdict import NO_GROUP
from fairmon.metrics.arrays import Bools, Floats, Ints, divide, is_first, offsets_of, ranges
from fairmon.metrics.intervals import Limits, difference_limits, ratio_limits
from fairmon.metrics.means import Mean

FEWEST_REFERENCE_ROWS = 30
SMALLEST_REFERENCE_SHARE = 1 / 50


@dataclass(frozen=True)
class Scale:
    """How a group's shortfall against a peer is measured. Larger is worse."""

    harm: Callable[[Floats, Floats], Floats]
    limits: Callable[..., Limits]  # of its rate and limits, the peer's, and any correlation between the two
    none: float
    room: Callable[[Floats, float], Floats]  # near this rate, the gap in rates that so much harm amounts to


def _negative_ratio_limits(
    own: Floats, own_limits: Limits, peer: Floats, peer_limits: Limits, correlation: Floats | float = 0.0
) -> Limits:
    low, high = ratio_limits(own, own_limits, peer, peer_limits, correlation)
    return -high, -low


def _complement_ratio_limits(
    own: Floats, own_limits: Limits, peer: Floats, peer_limits: Limits, correlation: Floats | float = 0.0
) -> Limits:
    return ratio_limits(
        1 - own, (1 - own_limits[1], 1 - own_limits[0]), 1 - peer, (1 - peer_limits[1], 1 - peer_limits[0]), correlation
    )


def _complement_ratio(own: Floats, peer: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return (1 - own) / (1 - peer)


GAP = Scale(
    lambda own, peer: peer - own,
    lambda own, a, peer, b, correlation=0.0: difference_limits(peer, b, own, a, correlation),
    0.0,
    lambda rate, harm: np.full(len(rate), harm),
)
RATIO = Scale(lambda own, peer: -divide(own, peer), _negative_ratio_limits, -1.0, lambda rate, harm: rate * (1 + harm))
# For a rate whose high end is the harm, given as one minus that rate.
COMPLEMENT_RATIO = Scale(_complement_ratio, _complement_ratio_limits, 1.0, lambda rate, harm: (1 - rate) * np.log(harm))


@dataclass(frozen=True)
class Peers:
    set_of: Ints  # ascending
    eligible: Bools  # may be compared against: a known value, and the named reference if there is one
    named: Bools  # the user named a reference for this group's peer set

    def per_set(self, values: Bools | Ints | Floats) -> Floats:
        """For each group, the sum of `values` over its peer set."""
        return np.bincount(self.set_of, values)[self.set_of].astype(np.float64)

    def most_in_set(self, values: Floats) -> Floats:
        """For each group, the largest of `values` in its peer set."""
        return np.maximum.reduceat(values, np.flatnonzero(is_first(self.set_of)))[self.set_of]

    def qualifying(self, rate: Mean) -> Bools:
        """The peers that are large enough to be the reference, or all of them when fewer than two are."""
        usable = self.eligible & ~np.isnan(rate.value)
        # An estimated group counts for the rows that its estimate is worth.
        size = np.where(rate.is_estimated, np.fmin(rate.count, divide(1 + 1e-9, rate.share_squares)), rate.count)
        largest = self.most_in_set(np.where(usable, size, 0.0))
        enough = np.maximum(FEWEST_REFERENCE_ROWS, SMALLEST_REFERENCE_SHARE * largest)
        large = usable & (size >= enough)
        return np.where(self.per_set(large) >= 2, large, usable)

    def reference(self, rate: Mean) -> Ints:
        """The best qualifying peer; among equals, the largest."""
        candidates = np.flatnonzero(self.qualifying(rate))
        candidates = candidates[np.lexsort((rate.count[candidates], rate.value[candidates]))]
        best = np.full(self.set_of[-1] + 1, NO_GROUP)
        best[self.set_of[candidates]] = candidates
        return best[self.set_of]


@dataclass(frozen=True)
class Comparison:
    """Each group's harm against its reference, and limits on its harm against the best of some peers."""

    harm: Floats
    low: Floats
    high: Floats
    reference: Ints
    prover: Ints  # the peer that gives `low`


@dataclass(frozen=True)
class Rivalry:
    """One rate among peers. The limits for passes give the high end of harm, and those for failures its low end."""

    rate: Mean
    peers: Peers
    pass_limits: Limits
    fail_limits: Limits

    @cached_property
    def qualifying(self) -> Bools:
        return self.peers.qualifying(self.rate)

    @cached_property
    def _reference(self) -> Ints:
        return self.peers.reference(self.rate)

    def compare(self, scale: Scale, tolerance: float) -> Comparison:
        """A group is beyond the tolerance if it is so against any peer, and within if so against all that qualify."""
        value, peers = self.rate.value, self.peers
        (low, high, prover), (small_low, small_high, small_prover) = (
            self._worst_limits(own, peer, scale) for own, peer in self._pairs
        )
        # The best rate is at least a group's own, but a group with no peer has shown nothing.
        counts_itself = self.qualifying & (~np.isnan(low) | (peers.named & (peers.per_set(~np.isnan(value)) > 1)))
        low, high = (np.where(counts_itself, np.fmax(limit, scale.none), limit) for limit in (low, high))

        decisive = (small_low > tolerance) & ~(low > tolerance)
        # The small peer that fails a group stands as its reference, so that the row describes one comparison.
        reference = np.where(decisive, small_prover, self._reference)
        return Comparison(
            harm=np.where(reference == NO_GROUP, np.nan, scale.harm(value, value[reference])),
            low=np.where(decisive, small_low, low),
            high=np.where(decisive, small_high, high),
            reference=reference,
            prover=np.where(decisive, small_prover, prover),
        )

    @cached_property
    def _pairs(self) -> list[tuple[Ints, Ints]]:
        """Groups with the peers that could give their worst limits: those that qualify, and then the small ones."""
        value, peers, found = self.rate.value, self.peers, []
        for among in (self.qualifying, peers.eligible & ~self.qualifying & ~np.isnan(value)):
            leaders = (_leaders(value, limit, peers, among) for limit in (self.fail_limits[0], self.pass_limits[1]))
            rivals = np.flatnonzero(np.logical_or(*leaders))
            per_set = np.bincount(peers.set_of[rivals], minlength=peers.set_of[-1] + 1)
            counts = np.where(np.isnan(value), 0, per_set[peers.set_of])
            own = np.repeat(np.arange(len(value)), counts)
            peer = rivals[ranges(offsets_of(per_set)[peers.set_of], counts)]
            if (shared := self.rate.shared) is not None:
                # Correlation can give the worst limits to a peer that does not lead.
                sharing, k = np.nonzero(among[shared.siblings] & ~np.isnan(value)[:, None])
                own, peer = np.append(own, sharing), np.append(peer, shared.siblings[sharing, k])
            found.append((own[own != peer], peer[own != peer]))
        return found

    def _worst_limits(self, own: Ints, peer: Ints, scale: Scale) -> tuple[Floats, Floats, Ints]:
        """Each group's largest lower and upper limits of harm in these pairs, and the peer that gives the lower."""
        value, (pass_low, pass_high), (fail_low, fail_high) = self.rate.value, self.pass_limits, self.fail_limits
        pair_low, pair_high = scale.limits(
            value[own],
            (pass_low[own], fail_high[own]),
            value[peer],
            (fail_low[peer], pass_high[peer]),
            self.rate.correlation(own, peer),
        )
        low, high = np.full((2, len(value)), np.nan)
        np.fmax.at(low, own, pair_low)
        np.fmax.at(high, own, pair_high)
        prover, worst = np.full(len(value), NO_GROUP), pair_low == low[own]
        prover[own[worst]] = peer[worst]
        return low, high, prover


def _leaders(value: Floats, limit: Floats, peers: Peers, among: Bools) -> Bools:
    """Peers that can give a worst limit, which spares comparing all pairs.

    A peer cannot if two others are at least as high in both rate and limit: one of those is not the group itself.
    """
    leaders = np.zeros(len(value), bool)
    for _ in range(2):
        rest = np.flatnonzero(among & ~leaders)
        rest = rest[np.lexsort((-limit[rest], -value[rest], peers.set_of[rest]))]
        height = np.unique(limit[rest], return_inverse=True)[1] + len(rest) * peers.set_of[rest]
        leaders[rest[height > np.maximum.accumulate(np.concatenate([[-1], height]))[:-1]]] = True
    return leaders
