"""The metrics that need rows in score order, as sums over stretches of scores that join exactly.

A small group is one stretch, and many are walked at once. A large group is many stretches: cache-sized blocks on one
machine, and score ranges on a cluster.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fairmon.metrics.arrays import Floats, Ints
from fairmon.metrics.sweep import Paths

Keys = NDArray[np.uint64]
LABEL_BIT = np.uint64(1)


@dataclass(frozen=True)
class Stretches:
    """One value for each stretch, measured from its own start. Below, r is a score's summed residual."""

    paths: Paths
    highest: Floats  # of the running residual, which starts at 0
    lowest: Floats
    rank_sum: Floats  # over positive weight: the weight below it, with half of its tie
    kernel_sum: Floats  # over pairs of scores: r r' exp(-|s - s'|)
    tilted: Floats  # sum of r exp(s)
    damped: Floats  # sum of r exp(-s)

    def thinned(self, before: float, total: float) -> "Stretches":
        """This one stretch in bounded space, given its group's weight below it and in all."""
        return replace(self, paths=self.paths.thinned(before, total))


def pack(scores: Floats, labels: NDArray[np.generic], out: Keys | None = None) -> Keys:
    """Put the label under the score's bits, so that a plain sort orders both.

    Scores are not negative, so their sign bit is spare and their bits sort as they do.
    """
    keys: Keys = np.left_shift(scores.view(np.uint64), LABEL_BIT, out=out)
    keys |= labels.astype(np.uint64)
    return keys


def walk(keys: Keys, weights: Floats | None, starts: Ints) -> Stretches:
    """Stretches of packed rows that begin at `starts`, each in score order."""
    scores, mass, positive, starts = _pool_ties(keys, weights, starts)
    position, outcomes, residuals = knots = np.empty((3, len(scores) + 1))
    knots[:, 0] = 0
    if mass is None:
        residual = positive - scores
        position[:] = np.arange(len(position))
    else:
        residual = positive - mass * scores
        np.cumsum(mass, out=position[1:])
    np.cumsum(positive, out=outcomes[1:])
    np.cumsum(residual, out=residuals[1:])
    paths = Paths(knots, np.append(starts, len(scores)))
    middle = position[1:] + position[:-1]
    middle *= positive

    # For s <= t the Laplace kernel is exp(s) / exp(t), so the double sum is one running sum.
    growth = np.exp(scores)
    tilted = np.cumsum(residual * growth)
    tilted_ends = np.append(0, tilted[paths.bounds[1:] - 1])
    damped = np.divide(residual, growth, out=growth)
    damped_sum = np.add.reduceat(damped, starts)
    tilted *= damped
    residual *= residual
    pairs = np.add.reduceat(tilted, starts) - tilted_ends[:-1] * damped_sum
    return Stretches(
        paths=paths,
        highest=np.maximum(np.maximum.reduceat(residuals[1:], starts) - residuals[starts], 0),
        lowest=np.minimum(np.minimum.reduceat(residuals[1:], starts) - residuals[starts], 0),
        rank_sum=np.add.reduceat(middle, starts) / 2 - position[starts] * paths.totals[1],
        kernel_sum=2 * pairs - np.add.reduceat(residual, starts),
        tilted=np.diff(tilted_ends),
        damped=damped_sum,
    )


def joined(pieces: Sequence[Stretches]) -> Stretches:
    """One group's single stretches as one. They come in score order, and no tie spans two."""
    if len(pieces) == 1:
        return pieces[0]
    totals = np.hstack([piece.paths.totals for piece in pieces])
    mass_before, _, residual_before = origins = np.cumsum(np.insert(totals[:, :-1], 0, 0, axis=1), axis=1)
    highest, lowest, rank_sum, kernel_sum, tilted, damped = np.hstack(
        [(p.highest, p.lowest, p.rank_sum, p.kernel_sum, p.tilted, p.damped) for p in pieces]
    )
    return Stretches(
        paths=Paths.chained([piece.paths for piece in pieces], origins),
        highest=(residual_before + highest).max(keepdims=True),
        lowest=(residual_before + lowest).min(keepdims=True),
        rank_sum=(rank_sum + mass_before * totals[1]).sum(keepdims=True),
        kernel_sum=(kernel_sum + 2 * (np.cumsum(tilted) - tilted) * damped).sum(keepdims=True),
        tilted=tilted.sum(keepdims=True),
        damped=damped.sum(keepdims=True),
    )


def _pool_ties(keys: Keys, weights: Floats | None, starts: Ints) -> tuple[Floats, Floats | None, Floats, Ints]:
    """Distinct scores with their mass (None if all are 1), positive mass, and the stretches' new starts."""
    scores = (keys >> LABEL_BIT).view(np.float64)
    positive = (keys & LABEL_BIT).view(np.int64).astype(np.float64)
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
