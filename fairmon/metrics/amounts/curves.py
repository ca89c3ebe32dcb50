"""Each group's exact ECCE on amounts: the range of its running residual, in score order."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairmon.metrics.arrays import BLOCK, Floats, Ints, Keys, batches, in_parallel, is_first
from fairmon.metrics.curves import Members
from fairmon.metrics.groups import Groups
from fairmon.metrics.raw_scores import ranked
from fairmon.metrics.rows import UNLABELLED, Rows
from fairmon.metrics.sorted_cells import SortedCells
from fairmon.metrics.stretches import ONE_STRETCH


def weighted_residuals(rows: Rows) -> Floats:
    assert rows.amount is not None
    return rows.amount - rows.score if rows.weight is None else (rows.amount - rows.score) * rows.weight


def residual_walks(rows: Rows, residuals: Floats, groups: Groups) -> Floats:
    """(Lowest, highest, last) x group, of the running sum of labelled rows' `residuals`, which starts at 0."""
    # Rows of one score tie whichever side of a threshold their amount is on.
    tied = replace(ranked(rows), label=np.where(rows.label == UNLABELLED, UNLABELLED, 0))
    members = Members(SortedCells.of(tied, carried=residuals), groups)

    def measure(batch: slice) -> Floats:
        if members.sizes[batch.start] <= BLOCK:
            return _walk(*members.together(batch))
        return joined_walks([_walk(*block, ONE_STRETCH) for block in members.blocks(batch.start)])

    walks, jobs = np.zeros((3, len(groups))), batches(members.sizes, BLOCK)
    jobs.sort(key=lambda batch: -members.sizes[batch.start])
    for batch, found in zip(jobs, in_parallel(measure, jobs, int(members.sizes.sum())), strict=True):
        walks[:, members.present[batch]] = found
    return walks


def joined_walks(pieces: Sequence[Floats]) -> Floats:
    """From the same groups' walks over score ranges in rising order."""
    lowest, highest, last = np.stack(pieces, axis=1)
    before = last.cumsum(axis=0) - last
    return np.stack([(before + lowest).min(axis=0), (before + highest).max(axis=0), last.sum(axis=0)])


def _walk(keys: Keys, residuals: Floats | None, starts: Ints) -> Floats:
    assert residuals is not None
    first = is_first(keys)
    first[starts] = True
    if not first.all():
        firsts = np.flatnonzero(first)
        residuals, starts = np.add.reduceat(residuals, firsts), np.searchsorted(firsts, starts)
    # One running sum for all would cost a group of small amounts its digits beside one of large amounts.
    ends = [*starts[1:].tolist(), len(residuals)]
    for start, end in zip(starts.tolist(), ends, strict=True):
        residuals[start:end].cumsum(out=residuals[start:end])
    lowest, highest = np.minimum.reduceat(residuals, starts), np.maximum.reduceat(residuals, starts)
    return np.stack([np.minimum(lowest, 0), np.maximum(highest, 0), residuals[np.array(ends) - 1]])
