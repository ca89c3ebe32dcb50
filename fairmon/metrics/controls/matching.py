"""Who is comparable with whom, and the sums that follow. Both estimators are of this form.

The peer's rate with the group's mix of controls is the mean of the peer's predicted rates over the group's rows, plus
the peer's own residuals, weighted to look like the group. That is augmented inverse probability weighting.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from fairmon.metrics.arrays import BLOCK, Bools, Floats, Ints, blocks_of_sorted, divide, is_first, offsets_of
from fairmon.metrics.controls.sample import Sample
from fairmon.metrics.controls.sums import EXPECTED, WEIGHT
from fairmon.metrics.rows import NOBODY


@dataclass(frozen=True)
class PeerSet:
    """Groups are counted within the set."""

    sample: Sample
    members: list[Ints]  # each group's entries, with a person's side by side
    peers: Ints  # the groups that others are compared with

    @classmethod
    def of(cls, sample: Sample, group_of_cell: Ints, peers: Ints) -> "PeerSet":
        group = group_of_cell.astype(np.uint16).take(sample.cell)
        ends = offsets_of(np.bincount(group, minlength=group_of_cell.max() + 1))[1:-1]
        members = np.split(group.argsort(kind="stable"), ends)
        if sample.person is not None:
            members = [index[sample.person[index].argsort()] for index in members]
        return cls(sample, members, peers)

    def table(self, level: NDArray[Any], n_levels: int, values: Floats) -> Floats:
        """Group x level: the sum of `values`."""
        return np.array([np.bincount(level[index], values[index], n_levels) for index in self.members], np.float64)

    def blocks(self, group: int) -> Iterator[Ints]:
        """The group's entries, in pieces that split no person."""
        index, person = self.members[group], self.sample.person
        if person is None:
            return (index[start : start + BLOCK // 4] for start in range(0, len(index), BLOCK // 4))
        return (index[block] for block in blocks_of_sorted(person[index]))


class StandIns(NamedTuple):
    """For entries of a peer."""

    factor: Floats  # group x entry: what its weight is multiplied by to look like that group, in any unit
    residual: Floats  # its decision less its predicted rate
    held_out_residual: Floats  # the same, against a prediction that its own decision had no part in


class Matches(NamedTuple):
    """For entries of one group."""

    rate: Floats  # peer x entry
    is_matched: Bools  # peer x entry
    stand_ins: StandIns | None  # if the group is a peer too


class Estimator(Protocol):
    def match(self, group: int, index: Ints) -> Matches: ...


class MatchedSums(NamedTuple):
    """Each is group x peer, and then as in PairSums."""

    n_matched: Floats
    matched_people: Floats
    unmatched_people: Floats
    totals: Floats
    products: Floats
    peer_squares: Floats


def matched_sums(peer_set: PeerSet, estimator: Estimator) -> MatchedSums:
    sample, shape = peer_set.sample, (len(peer_set.members), len(peer_set.peers))
    counts, totals, products = np.zeros((3, *shape)), np.zeros((*shape, 3)), np.zeros((*shape, 3, 3))
    of_peers = np.zeros((5, *shape))
    for group in range(shape[0]):
        for index in peer_set.blocks(group):
            entries, found = _Entries(sample, index), estimator.match(group, index)
            matched = found.is_matched.astype(np.float64)
            parts = np.stack([matched, matched * sample.outcome[index], matched * found.rate], axis=1)
            totals[group] += parts @ entries.weight
            by_person = entries.by_person(parts)
            products[group] += by_person @ by_person.swapaxes(1, 2)
            counts[:, group] += [matched @ entries.n_rows, entries.people(matched), entries.people(1 - matched)]
            if found.stand_ins is not None:
                factor, residual, held_out = found.stand_ins
                sums = [factor @ entries.weight, factor @ (entries.weight * residual)]
                sums += [np.square(entries.by_person(x)).sum(axis=1) for x in (factor, factor * held_out)]
                place = peer_set.peers.tolist().index(group)
                variance = np.mean(held_out**2) if sample.has_amounts else found.rate[place] * (1 - found.rate[place])
                sums.append(np.square(factor) @ (entries.squares * variance))
                of_peers[:, :, place] += sums
    weight, correction, squares, seen_squares, foreseen_squares = of_peers
    # The peer's weights are scaled to add up to the group's. Where no peer stands in, nobody is matched.
    scale, is_lone = np.nan_to_num(divide(totals[..., WEIGHT], weight)), weight <= 0
    totals[..., EXPECTED] += scale * correction
    # A few heavy rows can all fall one way by luck, so their noise is at least what their predicted rates imply.
    products[..., EXPECTED, EXPECTED] += scale**2 * np.maximum(seen_squares, foreseen_squares)
    counts[2, is_lone] += counts[1, is_lone]
    counts[:2, is_lone], totals[is_lone], products[is_lone] = 0, 0, 0
    return MatchedSums(counts[0], counts[1], counts[2], totals, products, scale**2 * squares)


class _Entries:
    """Entries lie along the last axis."""

    def __init__(self, sample: Sample, index: Ints) -> None:
        self.weight, self.n_rows, self.squares = sample.weight[index], sample.n_rows[index], sample.squares[index]
        person = None if sample.person is None else sample.person[index]
        self._starts = None if person is None else np.flatnonzero(is_first(person) | (person == NOBODY))

    def by_person(self, values: Floats) -> Floats:
        """Weighted values, whose squares add up to the sum of each person's squared total."""
        if self._starts is None:
            return np.asarray(values * np.sqrt(self.squares))
        return np.add.reduceat(values * self.weight, self._starts, axis=-1)

    def people(self, chosen: Floats) -> Floats:
        if self._starts is None:
            return np.asarray(chosen @ self.n_rows)
        return np.asarray(np.maximum.reduceat(chosen, self._starts, axis=-1).sum(axis=-1))
