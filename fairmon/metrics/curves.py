"""Each group's ECCE, KCE, MSCE and AUC: its rows are collected, put in score order and walked."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from itertools import pairwise

import numpy as np

from fairmon.metrics.arrays import BLOCK, Floats, Ints, Keys, batches, blocks_of_sorted, divide, in_parallel, offsets_of
from fairmon.metrics.groups import Groups
from fairmon.metrics.rows import Rows
from fairmon.metrics.sorted_cells import SortedCells
from fairmon.metrics.stretches import LABEL_BIT, ONE_STRETCH, Stretches, joined, put_in_order, walk
from fairmon.metrics.sweep import MAX_BINS, likely_most_bins, sweep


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
    """Curves of every group's labelled rows, whose scores lie from 0 to 1."""
    members = Members(SortedCells.of(rows), groups)

    def measure(batch: slice) -> tuple[Ints, Curves]:
        member, size = batch.start, int(members.sizes[batch.start])
        if size <= BLOCK:
            return members.present[batch], Curves.of(members.walk_together(batch))
        # The path is kept only at the bin edges that the sweep is likely to ask for.
        most_bins, weight = likely_most_bins(size), members.weights[member]
        curves = Curves.of(walk_blocks(members.blocks(member), 0, weight, most_bins))
        if most_bins <= curves.msce_bins[0] and most_bins < MAX_BINS:
            curves = Curves.of(walk_blocks(members.blocks(member), 0, weight))
        return members.present[batch], curves

    # The longest jobs go first, so that the threads finish together.
    jobs = sorted(batches(members.sizes, BLOCK), key=lambda batch: -members.sizes[batch.start])
    return Curves.placed(len(groups), in_parallel(measure, jobs, int(members.sizes.sum())))


def group_stretches(rows: Rows, groups: Groups, before: Floats, total: Floats) -> Iterator[tuple[int, Stretches]]:
    """Each group's stretch in one score range, given its labelled weight below that range and in all."""
    members = Members(SortedCells.of(rows), groups)
    for k, group in enumerate(members.present.tolist()):
        yield group, walk_blocks(members.blocks(k), before[group], total[group])


class Members:
    """The sorted cells of each group that has labelled weight."""

    def __init__(self, cells: SortedCells, groups: Groups) -> None:
        group = groups.of_cell[:, cells.cell].ravel()
        self.sorted, self.cells = cells, group.argsort(kind="stable") % max(len(cells.cell), 1)
        self.present, cell_counts = np.unique(group, return_counts=True)
        self.cell_offsets = offsets_of(cell_counts)
        self.weights = np.add.reduceat(cells.total_weight[self.cells], self.cell_offsets[:-1])
        self.sizes = np.add.reduceat(np.diff(cells.offsets)[self.cells], self.cell_offsets[:-1])

    def together(self, batch: slice) -> tuple[Keys, Floats | None, Ints]:
        """Some groups' rows, each group's in score order, and where each group starts."""
        cells = self.cells[self.cell_offsets[batch.start] : self.cell_offsets[batch.stop]]
        keys, weights = self.sorted.collect(self.sorted.offsets[cells], self.sorted.offsets[cells + 1])
        sizes = self.sizes[batch]
        offsets = offsets_of(sizes)
        if len(cells) > len(sizes):
            put_in_order(keys, weights, offsets.tolist())
        return keys, weights, offsets[:-1]

    def walk_together(self, batch: slice) -> Stretches:
        (keys, weights, starts), sizes = self.together(batch), self.sizes[batch]
        if weights is not None:
            # Running sums span the groups, so each group's weights are brought to one scale.
            weights /= np.repeat(self.weights[batch] / sizes, sizes)
        return walk(keys, weights, starts)

    def blocks(self, member: int) -> Iterator[tuple[Keys, Floats | None]]:
        """One group's rows in score order. No tie spans two blocks."""
        for starts, ends in pairwise(self.sorted.cuts(self.cells_of(member))):
            if (ends > starts).any():
                yield self.merged(starts, ends)

    def cells_of(self, member: int) -> Ints:
        return self.cells[self.cell_offsets[member] : self.cell_offsets[member + 1]]

    def merged(self, starts: Ints, ends: Ints) -> tuple[Keys, Floats | None]:
        """One range of each of some cells, together in score order."""
        keys, weights = self.sorted.collect(starts, ends)
        if len(starts) > 1:
            put_in_order(keys, weights, [0, len(keys)])
        return keys, weights


def sorted_blocks(keys: Keys, weights: Floats | None) -> list[tuple[Keys, Floats | None]]:
    """Of one group's packed rows, which it may reorder."""
    weights = None if weights is None else weights.copy()
    put_in_order(keys, weights, [0, len(keys)])
    if len(keys) <= BLOCK:
        return [(keys, weights)]
    return [(keys[each], None if weights is None else weights[each]) for each in blocks_of_sorted(keys, LABEL_BIT)]


def walk_blocks(
    blocks: Iterable[tuple[Keys, Floats | None]], before: float, total: float, most_bins: int = MAX_BINS
) -> Stretches:
    """As one stretch, given the group's weight below these blocks and in all."""
    pieces = []
    for keys, weights in blocks:
        piece = walk(keys, weights, ONE_STRETCH)
        pieces.append(piece.thinned(before, total, most_bins))
        before += piece.paths.position[-1]
    return joined(pieces)
