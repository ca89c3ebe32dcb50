"""Each group's ECCE, KCE, MSCE and AUC: its rows are collected, put in score order and walked."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from itertools import pairwise

import numpy as np

from fairmon.metrics.arrays import BLOCK, Floats, Ints, batches, divide, in_parallel, offsets_of, ranges
from fairmon.metrics.groups import Groups
from fairmon.metrics.rows import UNLABELLED, Rows
from fairmon.metrics.stretches import LABEL_BIT, Keys, Stretches, joined, pack, walk
from fairmon.metrics.sweep import sweep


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
            kce=np.sqrt(np.maximum(whole.kernel_sum, 0)) / mass,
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
    members = _Members(rows, groups)

    def measure(batch: slice) -> tuple[Ints, Curves]:
        keys, weights = members.collect(batch)
        return members.present[batch], sorted_curves(keys, weights, offsets_of(members.sizes[batch]))

    return Curves.placed(len(groups), in_parallel(measure, batches(members.sizes, BLOCK)))


def group_stretches(rows: Rows, groups: Groups, before: Floats, total: Floats) -> Iterator[tuple[int, Stretches]]:
    """Each group's stretch in one score range, given its labelled weight below that range and in all."""
    members = _Members(rows, groups)
    for k, group in enumerate(members.present.tolist()):
        keys, weights = members.collect(slice(k, k + 1))
        _sort(keys, weights)
        yield group, _in_blocks(keys, weights, before[group], total[group])


class _Members:
    """The runs of each group that has labelled weight."""

    def __init__(self, rows: Rows, groups: Groups) -> None:
        labelled = np.flatnonzero(rows.label != UNLABELLED)
        if rows.weight is not None and len(labelled):
            labelled = labelled[np.add.reduceat(rows.weight, rows.offsets[:-1])[labelled] > 0]
        group = groups.of_cell[:, rows.cell[labelled]].ravel()
        self.rows = rows
        self.runs = np.tile(labelled, len(groups.of_cell))[np.argsort(group, kind="stable")]
        self.present, run_counts = np.unique(group, return_counts=True)
        self.run_offsets = offsets_of(run_counts)
        self.sizes = np.diff(offsets_of(rows.length[self.runs])[self.run_offsets])

    def collect(self, batch: slice) -> tuple[Keys, Floats | None]:
        rows, runs = self.rows, self.runs[self.run_offsets[batch.start] : self.run_offsets[batch.stop]]
        starts, lengths = rows.offsets[runs], rows.length[runs]
        if lengths.mean() < 256:
            index = ranges(starts, lengths)
            keys = pack(rows.score[index], np.repeat(rows.label[runs], lengths))
            return keys, None if rows.weight is None else rows.weight[index]
        slices = [slice(start, start + length) for start, length in zip(starts, lengths, strict=True)]
        keys = np.empty(lengths.sum(), np.uint64)
        for run, source, (a, b) in zip(runs, slices, pairwise(offsets_of(lengths)), strict=True):
            pack(rows.score[source], rows.label[run : run + 1], out=keys[a:b])
        return keys, None if rows.weight is None else np.concatenate([rows.weight[source] for source in slices])


def sorted_curves(keys: Keys, weights: Floats | None, offsets: Ints) -> Curves:
    """Curves of consecutive groups of packed rows. Sorts `keys` and `weights` in place."""
    for a, b in pairwise(offsets.tolist()):
        _sort(keys[a:b], None if weights is None else weights[a:b])
    if weights is not None:
        # Running sums span the groups, so each group's weights are brought to one scale.
        sizes = np.diff(offsets)
        weights /= np.repeat(np.add.reduceat(weights, offsets[:-1]) / sizes, sizes)
    return Curves.of(walk(keys, weights, offsets[:-1]) if len(offsets) > 2 else _in_blocks(keys, weights, 0, len(keys)))


def _sort(keys: Keys, weights: Floats | None) -> None:
    if weights is None:
        keys.sort()
    else:
        order = keys.argsort()
        keys[:], weights[:] = keys[order], weights[order]


def _in_blocks(keys: Keys, weights: Floats | None, before: float, total: float) -> Stretches:
    # A block never ends inside a tie.
    cuts = sorted({0, *np.searchsorted(keys, keys[BLOCK::BLOCK] | LABEL_BIT, side="right").tolist(), len(keys)})
    pieces = []
    for a, b in pairwise(cuts):
        piece = walk(keys[a:b], None if weights is None else weights[a:b], np.zeros(1, np.int64))
        pieces.append(piece.thinned(before, total))
        before += piece.paths.totals[0, 0]
    return joined(pieces)
