"""Each group's ECCE, KCE, MSCE and AUC: its rows are collected, put in score order and walked."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from itertools import pairwise

import numpy as np

from fairmon.metrics.arrays import (
    BLOCK,
    Floats,
    Ints,
    Keys,
    batches,
    blocks_of_sorted,
    divide,
    in_parallel,
    offsets_of,
    order_of,
    ranges,
)
from fairmon.metrics.groups import Groups
from fairmon.metrics.rows import UNLABELLED, Rows
from fairmon.metrics.stretches import LABEL_BIT, ONE_STRETCH, Stretches, joined, pack, walk
from fairmon.metrics.sweep import sweep

_SAMPLE_EVERY = 64
_LONG_STRATUM = 256


@dataclass(frozen=True)
class Curves:
    """One value for each group, NaN where it has no labelled weight."""

    ecce: Floats
    ecce_mad: Floats
    kce: Floats
    auc: Floats
    msce: Floats
    msce_bins: Floats

    @classmethod
    def of(cls, whole: Stretches) -> "Curves":
        """From stretches that each hold all of a group."""
        mass, positive, _ = whole.paths.totals
        msce, bins = sweep(whole.paths)
        return cls(
            ecce=(whole.highest - whole.lowest) / mass,
            ecce_mad=np.maximum(whole.highest, np.abs(whole.lowest)) / mass,
            kce=whole.kce,
            auc=np.clip(divide(whole.rank_sum - positive**2 / 2, positive * (mass - positive)), 0, 1),
            msce=msce,
            msce_bins=bins.astype(np.float64),
        )

    @classmethod
    def placed(cls, n_groups: int, found: Iterable[tuple[Ints | int, "Curves"]]) -> "Curves":
        """From some groups' numbers with their curves."""
        curves = cls(*np.full((len(fields(cls)), n_groups), np.nan))
        for group, some in found:
            for field in fields(cls):
                getattr(curves, field.name)[np.atleast_1d(group)] = getattr(some, field.name)
        return curves


def group_curves(rows: Rows, groups: Groups) -> Curves:
    """Curves of every group's labelled rows, whose scores lie from 0 to 1. Reorders the rows within their strata."""
    members = _Members(rows, groups)

    def measure(batch: slice) -> tuple[Ints, Curves]:
        if members.sizes[batch.start] <= BLOCK:
            return members.present[batch], Curves.of(members.walk_together(batch))
        return members.present[batch], Curves.of(members.walk_in_blocks(batch.start, 0, members.weights[batch.start]))

    # The longest jobs go first, so that the threads finish together.
    jobs = sorted(batches(members.sizes, BLOCK), key=lambda batch: -members.sizes[batch.start])
    return Curves.placed(len(groups), in_parallel(measure, jobs))


def group_stretches(rows: Rows, groups: Groups, before: Floats, total: Floats) -> Iterator[tuple[int, Stretches]]:
    """Each group's stretch in one score range, given its labelled weight below that range and in all."""
    members = _Members(rows, groups)
    for k, group in enumerate(members.present.tolist()):
        yield group, members.walk_in_blocks(k, before[group], total[group])


class _Members:
    """The strata of each group that has labelled weight."""

    def __init__(self, rows: Rows, groups: Groups) -> None:
        stratum_weight = rows.length * 1.0 if rows.weight is None else np.add.reduceat(rows.weight, rows.offsets[:-1])
        labelled = np.flatnonzero((rows.label != UNLABELLED) & (stratum_weight > 0))
        group = groups.of_cell[:, rows.cell[labelled]].ravel()
        self.strata = np.tile(labelled, len(groups.of_cell))[np.argsort(group, kind="stable")]
        self.present, stratum_counts = np.unique(group, return_counts=True)
        self.stratum_offsets = offsets_of(stratum_counts)
        self.weights = np.add.reduceat(stratum_weight[self.strata], self.stratum_offsets[:-1])
        large = np.add.reduceat(rows.length[self.strata], self.stratum_offsets[:-1]) > BLOCK
        rows.sort_strata(np.unique(self.strata[np.repeat(large, stratum_counts)]))
        self.rows = rows.with_common_ties_pooled()
        self.sizes = np.add.reduceat(self.rows.length[self.strata], self.stratum_offsets[:-1])

    def walk_together(self, batch: slice) -> Stretches:
        strata = self.strata[self.stratum_offsets[batch.start] : self.stratum_offsets[batch.stop]]
        keys, weights = self._packed(strata, self.rows.offsets[strata], self.rows.length[strata])
        sizes = self.sizes[batch]
        offsets = offsets_of(sizes)
        if weights is None:
            for a, b in pairwise(offsets.tolist()):
                keys[a:b].sort()
            return walk(keys, None, offsets[:-1])
        order = order_of(keys >> LABEL_BIT)
        order = order[np.repeat(np.arange(len(sizes), dtype=np.uint16), sizes)[order].argsort(kind="stable")]
        # Running sums span the groups, so each group's weights are brought to one scale.
        return walk(keys[order], weights[order] / np.repeat(self.weights[batch] / sizes, sizes), offsets[:-1])

    def walk_in_blocks(self, member: int, before: float, total: float) -> Stretches:
        strata = self.strata[self.stratum_offsets[member] : self.stratum_offsets[member + 1]]
        cuts = self._cuts(strata) if self.sizes[member] > BLOCK else self.rows.offsets[[strata, strata + 1]]
        blocks = (_in_order(*self._packed(strata, a, b - a)) for a, b in pairwise(cuts) if (b > a).any())
        return walk_blocks(blocks, before, total)

    def _cuts(self, strata: Ints) -> Ints:
        """Boundary x stratum: where sorted strata pass from one block of scores to the next."""
        score, starts, ends = self.rows.score, self.rows.offsets[strata], self.rows.offsets[strata + 1]
        offsets = offsets_of(ends - starts)
        sampled = np.arange(0, offsets[-1], _SAMPLE_EVERY)
        sample = np.sort(score[sampled + (starts - offsets[:-1])[np.searchsorted(offsets, sampled, "right") - 1]])
        tops = np.concatenate([[-1], sample[BLOCK // _SAMPLE_EVERY :: BLOCK // _SAMPLE_EVERY], [2]])
        return np.array([a + score[a:b].searchsorted(tops, "right") for a, b in zip(starts, ends, strict=True)]).T

    def _packed(self, strata: Ints, starts: Ints, lengths: Ints) -> tuple[Keys, Floats | None]:
        index = ranges(starts, lengths) if lengths.sum() < _LONG_STRATUM * len(strata) else None

        def collect(column: Floats) -> Floats:
            if index is not None:
                return column.take(index)
            return np.concatenate(
                [column[a:b] for a, b in zip(starts.tolist(), (starts + lengths).tolist(), strict=True)]
            )

        keys = pack(collect(self.rows.score), np.repeat(self.rows.label[strata].view(np.uint64), lengths))
        return keys, None if self.rows.weight is None else collect(self.rows.weight)


def sorted_blocks(keys: Keys, weights: Floats | None) -> list[tuple[Keys, Floats | None]]:
    """Of one group's packed rows, which it may reorder."""
    keys, weights = _in_order(keys, weights)
    if len(keys) <= BLOCK:
        return [(keys, weights)]
    return [(keys[each], None if weights is None else weights[each]) for each in blocks_of_sorted(keys, LABEL_BIT)]


def _in_order(keys: Keys, weights: Floats | None) -> tuple[Keys, Floats | None]:
    if weights is None:
        keys.sort()
        return keys, None
    order = order_of(keys >> LABEL_BIT)
    return keys.take(order), weights.take(order)


def walk_blocks(blocks: Iterable[tuple[Keys, Floats | None]], before: float, total: float) -> Stretches:
    """As one stretch, given the group's weight below these blocks and in all."""
    pieces = []
    for keys, weights in blocks:
        piece = walk(keys, weights, ONE_STRETCH)
        pieces.append(piece.thinned(before, total))
        before += piece.paths.totals[0, 0]
    return joined(pieces)
