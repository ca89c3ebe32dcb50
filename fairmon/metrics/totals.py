"""Sums that need no sort, and add up from cells to groups and from windows to periods."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np

from fairmon.metrics.arrays import BLOCK, Floats, Ints, divide, in_parallel, sum_by
from fairmon.metrics.rows import STATES, UNLABELLED, Rows

_TAIL = np.array([1, 2, 5, 10, 20])
# Upper edges, each inside its bin. Twentieths, and finer near 0 and 1, where rare outcomes are scored.
BIN_EDGES: Floats = np.concatenate([_TAIL, np.arange(50, 1000, 50), 1000 - _TAIL[::-1], [1000]]) / 1000
BINS = len(BIN_EDGES)
QUANTITIES = ("one", "score", "residual", "brier", "log_loss")
LOG_LOSS_CLIP = 1e-15
_LABELS = UNLABELLED + 1

# Scaling by a power of two is exact, and no slot holds two edges.
_SLOTS = 2048
_FIRST_BIN = np.searchsorted(BIN_EDGES, np.arange(_SLOTS + 1) / _SLOTS)
_FIRST_EDGE = BIN_EDGES[_FIRST_BIN]


class Moments(NamedTuple):
    """The sums of one quantity x."""

    weighted: Floats  # of w x
    twice_weighted: Floats  # of w² x
    squares: Floats  # of w² x²

    @classmethod
    def of(cls, moments: Floats, quantity: str, states: Sequence[int] | None = None) -> "Moments":
        """From an array like `Totals.moments`: for each state, or added up over `states`."""
        by_state = moments[:, :, QUANTITIES.index(quantity)]
        return cls(*np.moveaxis(by_state if states is None else by_state[:, states].sum(axis=1), -1, 0))


@dataclass(frozen=True)
class Additive:
    """A record of sums, which add up field by field."""

    def __add__(self, other: Self) -> Self:
        return type(self)(*(getattr(self, field.name) + getattr(other, field.name) for field in fields(self)))


@dataclass(frozen=True)
class Totals(Additive):
    count: Ints  # cell x state
    moments: Floats  # cell x state x quantity x the fields of Moments
    bins: Floats  # cell x bin x (weight, positive weight, sum of w s), over labelled rows
    histogram: Floats  # cell x bin: the weight of all rows

    @property
    def state_weight(self) -> Floats:
        """Cell x state."""
        return Moments.of(self.moments, "one").weighted


def residual_path(weight: Floats, positive: Floats, score: Floats) -> Floats:
    """From totals by score bin: outcomes less scores up to each edge, as a share of all weight. It starts at 0."""
    running = np.cumsum(positive - score, axis=-1)
    return divide(np.concatenate([np.zeros_like(running[..., :1]), running], axis=-1), weight.sum(axis=-1)[..., None])


def score_bin(scores: Floats) -> Ints:
    slot = (scores * _SLOTS).astype(np.intp)
    bins: Ints = _FIRST_BIN.take(slot) + (scores > _FIRST_EDGE.take(slot))
    return bins


def quantities(scores: Floats, labels: Floats, probabilities: bool) -> list[Floats]:
    """The per-row values behind QUANTITIES[1:]. Raw scores have only the first."""
    if not probabilities:
        return [scores]
    residual = labels - scores
    likelihood = np.abs(1 - labels - scores).clip(LOG_LOSS_CLIP, 1 - LOG_LOSS_CLIP)
    return [scores, residual, residual * residual, -np.log(likelihood)]


def strata_in_block(rows: Rows, block: slice) -> tuple[slice, Ints, Ints]:
    """The strata that have rows in the block, with their starts and lengths in it."""
    strata = slice(np.searchsorted(rows.offsets, block.start, "right") - 1, np.searchsorted(rows.offsets, block.stop))
    starts = np.maximum(rows.offsets[strata] - block.start, 0)
    return strata, starts, np.diff(starts, append=block.stop - block.start)


def cell_totals(rows: Rows, n_cells: int, probabilities: bool) -> Totals:
    outcome = (rows.label == 1).astype(np.float64)
    first_bin = (rows.cell * _LABELS + rows.label) * BINS

    def block_sums(begin: int) -> tuple[slice, Floats, tuple[Ints, Floats, Floats] | None]:
        end = min(begin + BLOCK, len(rows.score))
        strata, starts, lengths = strata_in_block(rows, slice(begin, end))
        scores = rows.score[begin:end]
        weights = None if rows.weight is None else rows.weight[begin:end]
        moments = np.zeros((len(QUANTITIES), 3, len(starts)))
        moments[0] = lengths if weights is None else _moments(np.ones(end - begin), weights, starts)
        for k, values in enumerate(quantities(scores, np.repeat(outcome[strata], lengths), probabilities), 1):
            moments[k] = _moments(values, weights, starts)
        return strata, moments, _binned(scores, weights, first_bin[strata], lengths) if probabilities else None

    moments, slot = np.zeros((len(QUANTITIES) * 3, n_cells * STATES)), rows.slot
    weight, score_sum = bins = np.zeros((2, n_cells * _LABELS * BINS))
    for strata, stratum_moments, binned in in_parallel(block_sums, range(0, len(rows.score), BLOCK), len(rows.score)):
        for total, values in zip(moments, stratum_moments.reshape(len(moments), -1), strict=True):
            np.add.at(total, slot[strata], values)
        if binned is not None:
            np.add.at(weight, binned[0], binned[1])
            np.add.at(score_sum, binned[0], binned[2])
    (negative, positive, unlabelled), scores = bins.reshape(2, n_cells, _LABELS, BINS).swapaxes(1, 2)
    labelled = negative + positive
    return Totals(
        count=sum_by(slot, rows.length, n_cells * STATES).reshape(n_cells, STATES),
        moments=moments.T.reshape(n_cells, STATES, len(QUANTITIES), 3),
        bins=np.stack([labelled, positive, scores[0] + scores[1]], axis=-1),
        histogram=labelled + unlabelled,
    )


def _binned(scores: Floats, weights: Floats | None, first_bin: Ints, lengths: Ints) -> tuple[Ints, Floats, Floats]:
    """Bin numbers, counted from each stratum's first, with weights and weighted scores to add to them."""
    weighted = scores if weights is None else scores * weights
    if (size := len(lengths) * BINS) > len(scores):
        each = np.ones(len(scores)) if weights is None else weights
        return score_bin(scores) + np.repeat(first_bin, lengths), each, weighted
    index = score_bin(scores) + np.repeat(np.arange(0, size, BINS), lengths)
    sums = (np.bincount(index, values, size).astype(np.float64) for values in (weights, weighted))
    return (first_bin[:, None] + np.arange(BINS)).ravel(), next(sums), next(sums)


def _moments(values: Floats, weights: Floats | None, starts: Ints) -> list[Floats]:
    if weights is None:
        total = np.add.reduceat(values, starts)
        return [total, total, np.add.reduceat(values * values, starts)]
    weighted = values * weights
    return [np.add.reduceat(term, starts) for term in (weighted, weighted * weights, weighted * weighted)]
