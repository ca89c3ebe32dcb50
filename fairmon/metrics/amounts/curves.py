"""Each group's exact ECCE on amounts: the range of its running residual, in score order."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from fairmon.metrics.arrays import BLOCK, Floats, Ints, Keys, batches, in_parallel, is_first
from fairmon.metrics.curves import Members
from fairmon.metrics.groups import Groups
from fairmon.metrics.raw_scores import ranked
from fairmon.metrics.rows import UNLABELLED, Rows
from fairmon.metrics.sorted_cells import SortedCells
from fairmon.metrics.stretches import ONE_STRETCH

_SMALL_BLOCK, _ROWS_PER_PIECE = 8192, 256


def weighted_residuals(rows: Rows) -> Floats:
    assert rows.amount is not None
    return rows.amount - rows.score if rows.weight is None else (rows.amount - rows.score) * rows.weight


def amount_ecce(amounts: Floats, scores: Floats, weights: Floats) -> float:
    """Of one set of rows."""
    by_score = np.bincount(np.unique(scores, return_inverse=True)[1], weights * (amounts - scores))
    return float(np.ptp(np.append(0, by_score.cumsum())) / weights.sum())


def residual_walks(rows: Rows, residuals: Floats, groups: Groups) -> Floats:
    """(Lowest, highest, last) x group, of the running sum of labelled rows' `residuals`, which starts at 0."""
    # Rows of one score tie whichever side of a threshold their amount is on.
    tied = replace(ranked(rows), label=np.where(rows.label == UNLABELLED, UNLABELLED, 0))
    members = Members(SortedCells.of(tied, carried=residuals), groups)
    assert members.sorted.weight is not None
    has_long_walks = members.sizes.max(initial=0) > BLOCK
    running = _running_from(members.sorted.weight, members.sorted.offsets[:-1]) if has_long_walks else np.empty(0)

    def measure(batch: slice) -> Floats:
        if members.sizes[batch.start] <= BLOCK:
            return _walk(*members.together(batch))
        return _long_walk(members, batch.start, running)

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


def _long_walk(members: Members, member: int, running: Floats) -> Floats:
    """Of one large group, given each cell's own running sum.

    Those give the group's between blocks of scores, and bound it inside them. Only the few blocks that could hold its
    lowest or highest point have their cells merged.
    """
    cells = members.cells_of(member)
    cuts = members.sorted.cuts(cells, min(max(_SMALL_BLOCK, _ROWS_PER_PIECE * len(cells)), BLOCK))
    at_cuts = np.where(cuts > cuts[0], running[cuts - 1], 0)
    least, most = np.zeros((2, len(cuts) - 1))
    for own, ends in zip(cuts.T, at_cuts.T, strict=True):
        starts = np.minimum(own[:-1], own[-1] - 1)
        for bound, extreme in ((least, np.minimum), (most, np.maximum)):
            bound += extreme(extreme.reduceat(running[: own[-1]], starts), extreme(ends[:-1], ends[1:]))
    path = at_cuts.sum(axis=1)
    lowest, highest = path.min(), path.max()
    for block in np.flatnonzero((cuts[1:] > cuts[:-1]).any(axis=1)).tolist():
        if least[block] < lowest or most[block] > highest:
            low, high, _ = path[block] + _walk(*members.merged(cuts[block], cuts[block + 1]), ONE_STRETCH)[:, 0]
            lowest, highest = min(lowest, low), max(highest, high)
    return np.array([[lowest], [highest], [path[-1]]])


def _running_from(values: Floats, starts: Ints) -> Floats:
    """Afresh at each start. One sum for all would cost small amounts their digits beside large ones."""
    running = np.empty(len(values))
    for start, end in pairwise([*starts.tolist(), len(values)]):
        values[start:end].cumsum(out=running[start:end])
    return running


def _walk(keys: Keys, residuals: Floats | None, starts: Ints) -> Floats:
    assert residuals is not None
    first = is_first(keys)
    first[starts] = True
    if not first.all():
        firsts = np.flatnonzero(first)
        residuals, starts = np.add.reduceat(residuals, firsts), np.searchsorted(firsts, starts)
    path = _running_from(residuals, starts)
    lowest, highest = np.minimum.reduceat(path, starts), np.maximum.reduceat(path, starts)
    return np.stack([np.minimum(lowest, 0), np.maximum(highest, 0), path[np.append(starts[1:], len(path)) - 1]])
