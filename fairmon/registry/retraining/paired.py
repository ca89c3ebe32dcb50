"""Paired comparisons of two sets of scores on the same rows. They hold however often they are repeated."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from fairmon.metrics.arrays import Floats, Ints

# Solves 1 - Phi(a) + a phi(a) = 0.05.
_FIRST_BOUND = 2.5
_WITNESS_BINS, _CANDIDATE_BINS = 20, 50


@dataclass(frozen=True)
class Pairs:
    """Labelled rows with both scores. `person` numbers the people from 0."""

    labels: Floats
    before: Floats
    after: Floats
    weights: Floats
    person: Ints


@dataclass(frozen=True)
class Witness:
    """Where the logged scores are off: above `low` and up to `high`, outcomes run above them (1) or below (-1)."""

    low: float
    high: float
    sign: int


@dataclass(frozen=True)
class Change:
    before: float
    after: float
    margin: float  # of their difference

    @property
    def loss(self) -> float:
        return self.before - self.after


def bound(growth: float) -> float:
    """The z that noise passes with a chance of 5% at most, at any look while the rows grow from 1 to `growth`.

    This is the boundary of Robbins and Siegmund (1970) for a Brownian motion watched from time 1 on.
    """
    return float(np.sqrt(_FIRST_BOUND**2 + np.log(max(growth, 1))))


def find_witness(labels: Floats, scores: Floats, weights: Floats) -> Witness:
    """The range of scores with the largest summed residual. Leaving scores out must gain more than their noise."""
    if not len(scores):
        return Witness(-1, 1, 1)
    edges, residuals = _edges(scores, _WITNESS_BINS), weights * (labels - scores)

    def over_ranges(values: Floats) -> Floats:
        path = np.append(0, np.bincount(np.searchsorted(edges, scores), values, len(edges) + 1).cumsum())
        return np.asarray(path[None, :] - path[:, None])

    sums, squares, ends = over_ranges(residuals), over_ranges(residuals**2), [-1, *edges, 1]
    merit = np.triu(np.abs(sums) - np.sqrt(np.maximum(squares[0, -1] - squares, 0)), 1)
    first, last = np.unravel_index(merit.argmax(), merit.shape)
    return Witness(float(ends[first]), float(ends[last]), 1 if sums[first, last] >= 0 else -1)


def calibration_gain(pairs: Pairs, witness: Witness) -> float:
    """The evidence that ECCE falls, as a z.

    ECCE is the largest residual sum over ranges of scores. It falls if the logged scores' sum over one range, fixed
    beforehand, exceeds the candidate's over every range in both directions. Each of those comparisons is a plain
    paired sum, and all must hold, so the weakest is the evidence and there is nothing to correct for.
    """
    y, w, rows = pairs.labels, pairs.weights, np.arange(len(pairs.labels))
    inside = witness.sign * ((pairs.before > witness.low) & (pairs.before <= witness.high))
    edges = _edges(pairs.after, _CANDIDATE_BINS)
    # Column 0 is the witness, and the others are the candidate's bins.
    column = np.concatenate([0 * rows, 1 + np.searchsorted(edges, pairs.after)])

    def terms(unit: Ints, logged: Floats, candidate: Floats) -> csr_array:
        values = np.concatenate([w * inside * logged, w * candidate])
        return csr_array((values, (np.tile(unit, 2), column)), shape=(unit.max() + 1, len(edges) + 2))

    below = np.tri(len(edges) + 2, len(edges) + 1, -1)
    ranges = (below[:, None] - below[None, :]).reshape(-1, len(edges) + 1)
    contrasts = np.column_stack([np.ones(len(ranges)), ranges])

    def squares(matrix: csr_array) -> Floats:
        return np.asarray(((contrasts @ (matrix.T @ matrix).toarray()) * contrasts).sum(axis=1))

    observed = terms(pairs.person, y - pairs.before, y - pairs.after)
    # A rare outcome may not have shown its spread yet, so the variance is at least what the scores predict.
    middle = (pairs.before + pairs.after) / 2
    spread = np.sqrt(middle * (1 - middle))
    variance = np.maximum(squares(observed), squares(terms(rows, spread, spread)))
    return float(np.min(contrasts @ observed.sum(axis=0) / np.sqrt(np.maximum(variance, 1e-18 * (w @ w)))))


def accuracy_change(pairs: Pairs, threshold: float, z: float) -> Change:
    share = pairs.weights / pairs.weights.sum()
    before, after = (((scores > threshold) == pairs.labels) * 1.0 for scores in (pairs.before, pairs.after))
    change = after - before
    by_person = np.bincount(pairs.person, share * (change - share @ change))
    # As in Wilson's interval, z² unseen disagreements keep a few agreeing rows from proving anything.
    unseen = z**2 * np.sum(np.bincount(pairs.person, share) ** 2) ** 2
    return Change(float(share @ before), float(share @ after), z * float(np.sqrt(by_person @ by_person + unseen)))


def auc_change(pairs: Pairs, z: float) -> Change:
    """DeLong's paired variance, with weights and summed by person. It is undefined with one class."""
    if len(np.unique(pairs.labels)) < 2:
        return Change(np.nan, np.nan, np.nan)
    (before, first), (after, second) = (_auc_terms(pairs, scores) for scores in (pairs.before, pairs.after))
    return Change(before, after, z * float(np.linalg.norm(np.bincount(pairs.person, second - first))))


def _auc_terms(pairs: Pairs, scores: Floats) -> tuple[float, Floats]:
    """The AUC, and each row's part in its error."""
    rank = np.unique(scores, return_inverse=True)[1]
    positive, negative = (w / w.sum() for w in (pairs.weights * pairs.labels, pairs.weights * (1 - pairs.labels)))

    def share_below(mass: Floats) -> Floats:
        at = np.bincount(rank, mass)
        return np.asarray((at.cumsum() - at / 2)[rank])

    wins, losses = share_below(negative), 1 - share_below(positive)
    auc = float(positive @ wins)
    return auc, positive * (wins - auc) + negative * (losses - auc)


def _edges(scores: Floats, bins: int) -> Floats:
    return np.unique(np.quantile(scores, np.arange(1, bins) / bins))
