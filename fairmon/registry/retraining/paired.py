"""Paired comparisons of two sets of scores on the same rows. They hold however often they are repeated."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from fairmon.metrics.arrays import Floats, Ints
from fairmon.metrics.decisions import is_above
from fairmon.metrics.delong import auc_with_influence
from fairmon.metrics.groups import FEWEST_PEOPLE

# Solves 1 - Phi(a) + a phi(a) = 0.05.
_FIRST_BOUND = 2.5
_LOGGED_BINS, _CANDIDATE_BINS = 20, 50


@dataclass(frozen=True)
class PairedScores:
    """Labelled rows with both scores. `person` numbers the people from 0."""

    labels: Floats
    before: Floats
    after: Floats
    weights: Floats
    person: Ints

    @property
    def n_people(self) -> int:
        return int(self.person.max(initial=-1)) + 1

    @property
    def are_enough(self) -> bool:
        return self.n_people >= FEWEST_PEOPLE

    @property
    def variance(self) -> Floats:
        """What each row's outcome is expected to have, whatever these rows have shown so far."""
        middle = (self.before + self.after) / 2
        return middle * (1 - middle)

    @property
    def unit(self) -> float:
        """The size of a residual, roughly."""
        return 1.0

    def discounted(self, z: float) -> float:
        """What a z is worth, given how far the outcomes are from normal."""
        return z


@dataclass(frozen=True)
class ErrorRange:
    """Where the logged scores are off: above `low` and up to `high`, outcomes run above them (1) or below (-1)."""

    low: float
    high: float
    sign: int


@dataclass(frozen=True)
class MetricChange:
    before: float
    after: float
    margin: float  # of their difference

    @property
    def loss(self) -> float:
        return self.before - self.after

    def allowed(self, limit: float) -> float:
        """The loss that a limit in the settings stands for."""
        return limit


def bound(growth: float) -> float:
    """The z that noise passes with a chance of 5% at most, at any look while the rows grow from 1 to `growth`.

    This is the boundary of Robbins and Siegmund (1970) for a Brownian motion watched from time 1 on.
    """
    return float(np.sqrt(_FIRST_BOUND**2 + np.log(max(growth, 1))))


def find_error_range(labels: Floats, scores: Floats, weights: Floats, largest: float = 1) -> ErrorRange:
    """The range of scores with the largest summed residual. Leaving scores out must gain more than their noise."""
    if not len(scores):
        return ErrorRange(-largest, largest, 1)
    edges, residuals = _edges(scores, _LOGGED_BINS), weights * (labels - scores)

    def over_ranges(values: Floats) -> Floats:
        path = np.append(0, np.bincount(np.searchsorted(edges, scores), values, len(edges) + 1).cumsum())
        return np.asarray(path[None, :] - path[:, None])

    sums, squares, ends = over_ranges(residuals), over_ranges(residuals**2), [-largest, *edges, largest]
    merit = np.triu(np.abs(sums) - np.sqrt(np.maximum(squares[0, -1] - squares, 0)), 1)
    first, last = np.unravel_index(merit.argmax(), merit.shape)
    return ErrorRange(float(ends[first]), float(ends[last]), 1 if sums[first, last] >= 0 else -1)


def calibration_gain(pairs: PairedScores, error_range: ErrorRange) -> float:
    """The evidence that ECCE falls, as a z. It is NaN with too few people.

    ECCE is the largest residual sum over ranges of scores. It falls if the logged scores' sum over one range, fixed
    beforehand, exceeds the candidate's over every range in both directions. Each of those comparisons is a plain
    paired sum, and all must hold, so the weakest is the evidence and there is nothing to correct for.
    """
    if not pairs.are_enough:
        return np.nan
    y, w, rows = pairs.labels, pairs.weights, np.arange(len(pairs.labels))
    inside = error_range.sign * ((pairs.before > error_range.low) & (pairs.before <= error_range.high))
    edges = _edges(pairs.after, _CANDIDATE_BINS)
    # Column 0 is the logged scores' range, and the others are the candidate's bins.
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
    spread = np.sqrt(pairs.variance)
    variance = np.maximum(squares(observed), squares(terms(rows, spread, spread)))
    error = np.sqrt(np.maximum(variance, 1e-18 * (w @ w) * pairs.unit**2))
    return pairs.discounted(float(np.min(contrasts @ observed.sum(axis=0) / error)))


def evidence_of_no_harm(pairs: PairedScores, least_harm: float) -> tuple[float, float]:
    """The evidence, as a z, that the candidate's moves add less than `least_harm` to the error of these rows.

    Over the range of scores that it raises most, it adds D to the summed score, as a share of all rows. That adds
    D - 2r to the size of the error, where r is the logged scores' residual there. So r must exceed
    (D - least_harm) / 2, and likewise where it lowers scores. The second result is the z to expect if it is right.
    """
    share, bins = (
        pairs.weights / pairs.weights.sum(),
        np.searchsorted(_edges(pairs.after, _CANDIDATE_BINS), pairs.after),
    )
    middle = (pairs.before + pairs.after) / 2
    evidence = if_right = np.inf
    for sign in (1, -1):
        path = np.append(0, np.bincount(bins, sign * share * (pairs.after - pairs.before)).cumsum())
        rise = path - np.minimum.accumulate(path)
        stop, move = rise.argmax(), rise.max()
        if move > least_harm:
            inside = share * ((bins >= path[:stop].argmin()) & (bins < stop))
            residuals = sign * inside * (pairs.labels - pairs.before)
            observed = np.sum(np.bincount(pairs.person, inside * (pairs.labels - middle)) ** 2)
            error = np.sqrt(max(observed, inside**2 @ pairs.variance))
            evidence = min(evidence, (residuals.sum() - (move - least_harm) / 2) / error)
            if_right = min(if_right, (move + least_harm) / 2 / error)
    return pairs.discounted(float(evidence)), pairs.discounted(float(if_right))


def accuracy_change(pairs: PairedScores, threshold: float, z: float) -> MetricChange:
    share = pairs.weights / pairs.weights.sum()
    before, after = ((is_above(scores, threshold) == pairs.labels) * 1.0 for scores in (pairs.before, pairs.after))
    change = after - before
    by_person = np.bincount(pairs.person, share * (change - share @ change))
    # As in Wilson's interval, z² unseen disagreements keep a few agreeing rows from proving anything.
    unseen = z**2 * np.sum(np.bincount(pairs.person, share) ** 2) ** 2
    return MetricChange(float(share @ before), float(share @ after), z * float(np.sqrt(by_person @ by_person + unseen)))


def auc_change(pairs: PairedScores, z: float) -> MetricChange:
    """DeLong's paired variance, with weights and summed by person. It is undefined with one class."""
    return mean_auc_change([pairs], z)


def mean_auc_change(outcomes: Sequence[PairedScores], z: float) -> MetricChange:
    """Over several outcomes of the same rows, without those whose AUC is undefined."""
    found = []
    for pairs in (pairs for pairs in outcomes if len(np.unique(pairs.labels)) > 1):
        (before, first), (after, second) = (
            auc_with_influence(scores, pairs.labels == 1, pairs.weights) for scores in (pairs.before, pairs.after)
        )
        found.append((before, after, np.bincount(pairs.person, second - first)))
    if not found:
        return MetricChange(np.nan, np.nan, np.nan)
    old, new, by_person = (np.mean(values, axis=0) for values in zip(*found, strict=True))
    return MetricChange(float(old), float(new), z * float(np.linalg.norm(by_person)))


def _edges(scores: Floats, bins: int) -> Floats:
    return np.unique(np.quantile(scores, np.arange(1, bins) / bins))
