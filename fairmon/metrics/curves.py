"""The metrics that need rows in score order: ECCE, KCE, MSCE and AUC.

Small groups are walked many at a time and large ones in cache-sized blocks, by the same code.
"""

from dataclasses import dataclass, fields
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from fairmon.metrics.arrays import BLOCK, Floats, Ints, batches, divide, in_parallel, offsets_of, ranges
from fairmon.metrics.groups import Groups
from fairmon.metrics.rows import UNLABELLED, Rows
from fairmon.metrics.sweep import Paths, sweep

Keys = NDArray[np.uint64]
_ONE = np.uint64(1)


@dataclass(frozen=True)
class Curves:
    """One value for each group, NaN where it has no labelled weight."""

    ecce: Floats
    ecce_mad: Floats
    kce: Floats
    auc: Floats
    msce: Floats
    msce_bins: Floats


def pack(scores: Floats, labels: NDArray[np.generic], out: Keys | None = None) -> Keys:
    """Put the label under the score's bits, so that a plain sort orders both.

    Scores are not negative, so their sign bit is spare and their bits sort as they do.
    """
    keys: Keys = np.left_shift(scores.view(np.uint64), _ONE, out=out)
    keys |= labels.astype(np.uint64)
    return keys


def group_curves(rows: Rows, groups: Groups) -> Curves:
    """Curves of every group's labelled rows, whose scores lie from 0 to 1."""
    labelled = np.flatnonzero(rows.label != UNLABELLED)
    if rows.weight is not None and len(labelled):
        labelled = labelled[np.add.reduceat(rows.weight, rows.offsets[:-1])[labelled] > 0]
    group = groups.of_cell[:, rows.cell[labelled]].ravel()
    order = np.argsort(group, kind="stable")
    runs = np.tile(labelled, len(groups.of_cell))[order]
    present, run_counts = np.unique(group, return_counts=True)
    run_offsets = offsets_of(run_counts)
    sizes = np.diff(offsets_of(rows.length[runs])[run_offsets])

    def measure(batch: slice) -> Curves:
        keys, weights = _collect(rows, runs[run_offsets[batch.start] : run_offsets[batch.stop]])
        return sorted_curves(keys, weights, offsets_of(sizes[batch]))

    jobs = batches(sizes, BLOCK)
    curves = Curves(*np.full((len(fields(Curves)), len(groups)), np.nan))
    for batch, part in zip(jobs, in_parallel(measure, jobs), strict=True):
        for field in fields(Curves):
            getattr(curves, field.name)[present[batch]] = getattr(part, field.name)
    return curves


def _collect(rows: Rows, runs: Ints) -> tuple[Keys, Floats | None]:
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
        if weights is None:
            keys[a:b].sort()
        else:
            order = keys[a:b].argsort()
            keys[a:b] = keys[a:b][order]
            # Running sums span the groups, so each group's weights are brought to one scale.
            weights[a:b] = weights[a:b][order] / weights[a:b].mean()
    walk = _Walk(len(keys), len(offsets) - 1)
    if len(offsets) > 2:
        walk.step(keys, weights, offsets[:-1])
    else:
        # A block never ends inside a tie.
        cuts = np.unique([0, *np.searchsorted(keys, keys[BLOCK::BLOCK] | _ONE, side="right"), len(keys)])
        for a, b in pairwise(cuts.tolist()):
            walk.step(keys[a:b], None if weights is None else weights[a:b], offsets[:1])
    return walk.finish()


def _pool_ties(keys: Keys, weights: Floats | None, starts: Ints) -> tuple[Floats, Floats | None, Floats, Ints]:
    """Distinct scores with their mass (None if all are 1), positive mass, and the groups' new starts."""
    scores = (keys >> _ONE).view(np.float64)
    positive = (keys & _ONE).view(np.int64).astype(np.float64)
    if weights is not None:
        positive *= weights
    is_first = np.empty(len(keys), bool)
    np.not_equal(scores[1:], scores[:-1], out=is_first[1:])
    is_first[starts] = True
    if is_first.all():
        return scores, weights, positive, starts
    firsts = np.flatnonzero(is_first)
    mass = np.diff(firsts, append=len(keys)) * 1.0 if weights is None else np.add.reduceat(weights, firsts)
    return scores[firsts], mass, np.add.reduceat(positive, firsts), np.searchsorted(firsts, starts)


class _Walk:
    """Running sums over distinct scores. One step covers several whole groups, or a part of one."""

    def __init__(self, capacity: int, n_groups: int) -> None:
        self.position, self.outcomes, self.residuals = np.empty((3, capacity + 1))
        self.position[0] = self.outcomes[0] = self.residuals[0] = 0
        self.filled = 0
        self.starts = np.zeros(n_groups, np.int64)
        self.highest, self.lowest = np.full(n_groups, -np.inf), np.full(n_groups, np.inf)
        self.kernel_sum, self.rank_sum = np.zeros((2, n_groups))
        self.tilted_before = 0.0

    def _extend(self, path: Floats, values: Floats) -> Floats:
        span = path[self.filled + 1 : self.filled + 1 + len(values)]
        np.cumsum(values, out=span)
        span += path[self.filled]
        return span

    def step(self, keys: Keys, weights: Floats | None, starts: Ints) -> None:
        scores, mass, positive, starts = _pool_ties(keys, weights, starts)
        self.starts = starts
        if mass is None:
            residual = positive - scores
            position = self.position[self.filled + 1 : self.filled + 1 + len(scores)]
            position[:] = np.arange(1.0, len(scores) + 1) + self.position[self.filled]
            middle = position - 0.5
        else:
            residual = positive - mass * scores
            middle = self._extend(self.position, mass) - mass / 2
        self._extend(self.outcomes, positive)
        path = self._extend(self.residuals, residual)
        np.maximum(self.highest, np.maximum.reduceat(path, starts), out=self.highest)
        np.minimum(self.lowest, np.minimum.reduceat(path, starts), out=self.lowest)
        middle *= positive
        self.rank_sum += np.add.reduceat(middle, starts)

        # For s <= t the Laplace kernel is exp(s) / exp(t), so the double sum is one running sum.
        growth = np.exp(scores)
        tilted = np.cumsum(residual * growth)
        earlier = np.concatenate([[-self.tilted_before], tilted[starts[1:] - 1]])
        self.tilted_before += tilted[-1]
        damped = np.divide(residual, growth, out=growth)
        tilted *= damped
        residual *= residual
        pairs = np.add.reduceat(tilted, starts) - earlier * np.add.reduceat(damped, starts)
        self.kernel_sum += 2 * pairs - np.add.reduceat(residual, starts)
        self.filled += len(scores)

    def finish(self) -> Curves:
        used = slice(self.filled + 1)
        bounds = np.append(self.starts, self.filled)
        paths = Paths(self.position[used], self.outcomes[used], self.residuals[used], bounds)
        mass, positive = np.diff(self.position[bounds]), np.diff(self.outcomes[bounds])
        origin = self.residuals[self.starts]
        above, below = np.maximum(self.highest - origin, 0), np.maximum(origin - self.lowest, 0)
        ordered_pairs = self.rank_sum - positive * (self.position[self.starts] + positive / 2)
        msce, bins = sweep(paths)
        return Curves(
            ecce=(above + below) / mass,
            ecce_mad=np.maximum(above, below) / mass,
            kce=np.sqrt(np.maximum(self.kernel_sum, 0)) / mass,
            auc=np.clip(divide(ordered_pairs, positive * (mass - positive)), 0, 1),
            msce=msce,
            msce_bins=bins.astype(np.float64),
        )
