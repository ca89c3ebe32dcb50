"""Compare each group's rate with its peers' rates."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairmon.auditing.verdicts.verdict import NO_GROUP
from fairmon.metrics.arrays import Bools, Floats, Ints, divide, offsets_of, ranges
from fairmon.metrics.intervals import Limits, difference_limits, ratio_limits
from fairmon.metrics.means import Mean

FEWEST_REFERENCE_ROWS = 30
SMALLEST_REFERENCE_SHARE = 1 / 50


@dataclass(frozen=True)
class Scale:
    """How a group's shortfall against a peer is measured. Larger is worse."""

    harm: Callable[[Floats, Floats], Floats]
    limits: Callable[[Floats, Limits, Floats, Limits], Limits]
    none: float


def _negative_ratio_limits(own: Floats, own_limits: Limits, peer: Floats, peer_limits: Limits) -> Limits:
    low, high = ratio_limits(own, own_limits, peer, peer_limits)
    return -high, -low


def _complement_ratio_limits(own: Floats, own_limits: Limits, peer: Floats, peer_limits: Limits) -> Limits:
    return ratio_limits(
        1 - own, (1 - own_limits[1], 1 - own_limits[0]), 1 - peer, (1 - peer_limits[1], 1 - peer_limits[0])
    )


def _complement_ratio(own: Floats, peer: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return (1 - own) / (1 - peer)


GAP = Scale(lambda own, peer: peer - own, lambda own, a, peer, b: difference_limits(peer, b, own, a), 0.0)
RATIO = Scale(lambda own, peer: -divide(own, peer), _negative_ratio_limits, -1.0)
# For a rate whose high end is the harm, given as one minus that rate.
COMPLEMENT_RATIO = Scale(_complement_ratio, _complement_ratio_limits, 1.0)


@dataclass(frozen=True)
class Peers:
    set_of: Ints  # ascending
    eligible: Bools  # may be compared against: a known value, and the named reference if there is one
    named: Bools  # the user named a reference for this group's peer set

    def per_set(self, values: Bools | Ints | Floats) -> Floats:
        """For each group, the sum of `values` over its peer set."""
        return np.bincount(self.set_of, values)[self.set_of].astype(np.float64)

    def qualifying(self, rate: Mean) -> Bools:
        """The peers that are large enough to be the reference, or all of them when fewer than two are."""
        usable = self.eligible & ~np.isnan(rate.value)
        largest = np.zeros(self.set_of[-1] + 1)
        np.maximum.at(largest, self.set_of[usable], rate.count[usable])
        enough = np.maximum(FEWEST_REFERENCE_ROWS, SMALLEST_REFERENCE_SHARE * largest[self.set_of])
        large = usable & (rate.count >= enough)
        return np.where(self.per_set(large) >= 2, large, usable)

    def reference(self, rate: Mean) -> Ints:
        """The best qualifying peer; among equals, the largest."""
        candidates = np.flatnonzero(self.qualifying(rate))
        candidates = candidates[np.lexsort((rate.count[candidates], rate.value[candidates]))]
        best = np.full(self.set_of[-1] + 1, NO_GROUP)
        best[self.set_of[candidates]] = candidates
        return best[self.set_of]

    def pairs_in_set(self) -> Floats:
        """For each group, its part of the count of pairs that its peer set compares."""
        eligible = self.per_set(self.eligible)
        return np.where(self.eligible, (eligible - 1) / 2, eligible)


@dataclass(frozen=True)
class Comparison:
    """Each group's harm against its reference, and limits on its harm against the best of some peers."""

    harm: Floats
    low: Floats
    high: Floats
    reference: Ints
    prover: Ints  # the peer that gives `low`


def compare(rate: Mean, limits: Limits, peers: Peers, scale: Scale, tolerance: float) -> Comparison:
    """A group is beyond the tolerance if it is so against any peer, and within if so against all that qualify."""
    value, qualifying, reference = rate.value, peers.qualifying(rate), peers.reference(rate)
    low, high, prover = _worst_limits(value, limits, peers, qualifying, scale)
    # The best rate is at least a group's own, but a group with no peer has shown nothing.
    counts_itself = qualifying & (~np.isnan(low) | (peers.named & (peers.per_set(~np.isnan(value)) > 1)))
    low, high = (np.where(counts_itself, np.fmax(limit, scale.none), limit) for limit in (low, high))

    small = peers.eligible & ~qualifying & ~np.isnan(value)
    small_low, small_high, small_prover = _worst_limits(value, limits, peers, small, scale)
    decisive = (small_low > tolerance) & ~(low > tolerance)
    # The small peer that fails a group stands as its reference, so that the row describes one comparison.
    reference = np.where(decisive, small_prover, reference)
    return Comparison(
        harm=np.where(reference == NO_GROUP, np.nan, scale.harm(value, value[reference])),
        low=np.where(decisive, small_low, low),
        high=np.where(decisive, small_high, high),
        reference=reference,
        prover=np.where(decisive, small_prover, prover),
    )


def _worst_limits(
    value: Floats, limits: Limits, peers: Peers, among: Bools, scale: Scale
) -> tuple[Floats, Floats, Ints]:
    """The largest lower and upper limits of harm against the other peers in `among`."""
    rivals = np.flatnonzero(_leaders(value, limits[0], peers, among) | _leaders(value, limits[1], peers, among))
    per_set = np.bincount(peers.set_of[rivals], minlength=peers.set_of[-1] + 1)
    counts = np.where(np.isnan(value), 0, per_set[peers.set_of])
    own, peer = (np.repeat(np.arange(len(value)), counts), rivals[ranges(offsets_of(per_set)[peers.set_of], counts)])
    own, peer = own[own != peer], peer[own != peer]
    pair_low, pair_high = scale.limits(
        value[own], (limits[0][own], limits[1][own]), value[peer], (limits[0][peer], limits[1][peer])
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
        height = limit[rest] + 2 * peers.set_of[rest]
        leaders[rest[height > np.maximum.accumulate(np.concatenate([[-1], height]))[:-1]]] = True
    return leaders
