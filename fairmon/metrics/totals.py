"""Sums that need no sort, and add up from cells to groups and from windows to periods."""

from dataclasses import dataclass, fields

import numpy as np

from fairmon.metrics.arrays import BLOCK, Floats, Ints, in_parallel, sum_by
from fairmon.metrics.rows import STATES, UNLABELLED, Rows

_TAIL = np.array([1, 2, 5, 10, 20])
# Upper edges, each inside its bin. Twentieths, and finer near 0 and 1, where rare outcomes are scored.
BIN_EDGES: Floats = np.concatenate([_TAIL, np.arange(50, 1000, 50), 1000 - _TAIL[::-1], [1000]]) / 1000
BINS = len(BIN_EDGES)
QUANTITIES = ("one", "score", "residual", "brier", "log_loss")
LOG_LOSS_CLIP = 1e-15

# Scaling by a power of two is exact, and no slot holds two edges.
_SLOTS = 2048
_FIRST_BIN = np.searchsorted(BIN_EDGES, np.arange(_SLOTS + 1) / _SLOTS)
_FIRST_EDGE = BIN_EDGES[_FIRST_BIN]


@dataclass(frozen=True)
class Totals:
    count: Ints  # cell x state
    moments: Floats  # cell x state x quantity x (sum of w x, sum of w² x, sum of w² x²)
    bins: Floats  # cell x bin x (weight, positive weight, sum of w s), over labelled rows
    histogram: Floats  # cell x bin: the weight of all rows

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(*(getattr(self, field.name) + getattr(other, field.name) for field in fields(self)))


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


def cell_totals(rows: Rows, n_cells: int, probabilities: bool) -> Totals:
    outcome = (rows.label == 1).astype(np.float64)

    def block_sums(begin: int) -> tuple[slice, Floats, Floats]:
        end = min(begin + BLOCK, len(rows.score))
        runs = slice(np.searchsorted(rows.offsets, begin, "right") - 1, np.searchsorted(rows.offsets, end))
        starts = np.maximum(rows.offsets[runs] - begin, 0)
        lengths = np.diff(starts, append=end - begin)
        scores = rows.score[begin:end]
        weights = None if rows.weight is None else rows.weight[begin:end]
        moments = np.zeros((len(starts), len(QUANTITIES), 3))
        moments[:, 0] = lengths[:, None] if weights is None else _moments(np.ones(end - begin), weights, starts)
        for k, values in enumerate(quantities(scores, np.repeat(outcome[runs], lengths), probabilities), 1):
            moments[:, k] = _moments(values, weights, starts)
        bins = np.zeros((len(starts) * BINS, 2))
        if probabilities:
            index = score_bin(scores) + np.repeat(np.arange(len(starts)) * BINS, lengths)
            bins[:, 0] = np.bincount(index, weights, len(bins))
            bins[:, 1] = np.bincount(index, scores if weights is None else scores * weights, len(bins))
        return runs, moments, bins.reshape(-1, BINS, 2)

    run_moments = np.zeros((len(rows.cell), len(QUANTITIES), 3))
    run_bins = np.zeros((len(rows.cell), BINS, 2))
    for runs, moments, bins in in_parallel(block_sums, range(0, len(rows.score), BLOCK)):
        run_moments[runs] += moments
        run_bins[runs] += bins
    histogram = sum_by(rows.cell, run_bins[..., 0], n_cells)
    run_bins[rows.label == UNLABELLED] = 0
    weight, score_sum = run_bins[..., 0], run_bins[..., 1]
    slot = rows.slot
    return Totals(
        count=sum_by(slot, rows.length, n_cells * STATES).reshape(n_cells, STATES),
        moments=sum_by(slot, run_moments, n_cells * STATES).reshape(n_cells, STATES, len(QUANTITIES), 3),
        bins=sum_by(rows.cell, np.stack([weight, weight * outcome[:, None], score_sum], axis=-1), n_cells),
        histogram=histogram,
    )


def _moments(values: Floats, weights: Floats | None, starts: Ints) -> Floats:
    if weights is None:
        total = np.add.reduceat(values, starts)
        return np.stack([total, total, np.add.reduceat(values * values, starts)], axis=1)
    weighted = values * weights
    terms = (weighted, weighted * weights, weighted * weighted)
    return np.stack([np.add.reduceat(term, starts) for term in terms], axis=1)
