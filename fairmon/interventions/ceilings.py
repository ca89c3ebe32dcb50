"""How far a correction may take the calibration error of everyone, and of each group."""

from dataclasses import dataclass

import numpy as np

from fairmon.errors import InputError
from fairmon.interventions.base import TrainingRows
from fairmon.interventions.calibrators import step_of
from fairmon.interventions.group_errors import HALF_WEIGHT_ROWS, GroupErrors
from fairmon.metrics.arrays import Bools, Floats, Ints
from fairmon.metrics.tolerance import default_tolerance

_BINS = 32
# As shares of the tolerance: the highest error that a correction aims for, and how far it may miss an aim.
_AIM, _SLACK = 0.8, 0.03
# An error is known only roughly, so its aim is lower by some standard errors, up to this share of the tolerance.
_STANDARD_ERRORS, _LARGEST_MARGIN = 1.645, 0.4
_FEWEST_ROWS = 30
_NO_LIMIT = 2.0  # no ECCE is above 1


def tolerance_for(rows: TrainingRows, given: float | None) -> float:
    """By default, that of the calibration check."""
    if given is None:
        outcome_rate = np.average(rows.labels, weights=rows.weights, keepdims=True)
        return float(default_tolerance(outcome_rate, outcome_rate)[0])
    if not given >= 0:
        raise InputError(f"tolerance must be a number from 0 up, not {given}.")
    return min(given, _NO_LIMIT)


@dataclass(frozen=True)
class WorstRanges:
    """For each population, the range of score bins with the largest summed residual. Its size is the ECCE."""

    errors: Floats  # signed
    first: Ints
    stop: Ints


class Ceilings:
    """A ceiling on each population's expected ECCE.

    Each group is a population twice: with the outcomes that its measured error implies and, unless that error stands
    out from noise, as if it were calibrated. Everyone is the last population, and is taken as calibrated.
    """

    def __init__(self, scores: Floats, weights: Floats, group: Ints, errors: GroupErrors, tolerance: float) -> None:
        self.n_groups, self.weights = len(errors.sizes), weights
        self.population = self._populations(group)
        self.truth = np.vstack([errors.truth(scores, group), np.tile(scores, (len(group) + 1, 1))])
        self.edges = np.quantile(scores, np.arange(1, _BINS) / _BINS, weights=weights, method="inverted_cdf")
        self.size = 2 * self.n_groups + 1
        self.shares = np.bincount(self.population.ravel(), np.tile(weights, len(self.population)), self.size)
        self.shares = self.shares.clip(1e-300)
        before = np.abs(self.worst_ranges(scores).errors)
        is_measured = np.bincount(self.population.ravel(), minlength=self.size) >= _FEWEST_ROWS
        applies = is_measured & np.concatenate([np.ones(self.n_groups, bool), ~errors.stands_out, [True]])
        sizes = np.concatenate([errors.sizes, errors.sizes, [errors.sizes.sum() / len(group)]]).clip(1)
        noise = np.sqrt(weights @ (scores * (1 - scores)) / sizes)
        # A small group's error will always be in doubt, and its margin must not hold back the help for all others.
        margins = np.minimum(_STANDARD_ERRORS * noise, _LARGEST_MARGIN * tolerance) * sizes / (sizes + HALF_WEIGHT_ROWS)
        self.aims = np.where(applies, np.maximum(before, _AIM * tolerance - margins), np.inf)
        # A group that is past the tolerance already is only discouraged from getting worse.
        limits = np.minimum(self.aims + _SLACK * tolerance, tolerance)
        self.limits = np.where(applies & (before < tolerance), limits, np.inf)

    def worst_ranges(self, scores: Floats) -> WorstRanges:
        cells = self.population * (_BINS + 1) + step_of(scores, self.edges) + 1
        sums = np.bincount(cells.ravel(), (self.weights * (self.truth - scores)).ravel(), self.size * (_BINS + 1))
        cumulative = sums.reshape(self.size, -1).cumsum(axis=1) / self.shares[:, None]
        first, stop = np.sort([cumulative.argmin(axis=1), cumulative.argmax(axis=1)], axis=0)
        each = np.arange(self.size)
        return WorstRanges(cumulative[each, stop] - cumulative[each, first], first, stop)

    def excess(self, errors: Floats) -> Floats:
        """How far each error is beyond its aim, with its sign."""
        return np.asarray(np.sign(errors) * (np.abs(errors) - self.aims).clip(0))

    def lift_all_but(self, groups: Bools) -> None:
        self.limits[~np.concatenate([groups, groups, [False]])] = np.inf

    def are_broken(self, scores: Floats) -> Bools:
        return np.asarray(np.abs(self.worst_ranges(scores).errors) > self.limits)

    def in_ranges(self, ranges: WorstRanges, scores: Floats, group: Ints) -> tuple[Ints, Floats]:
        """For any rows: their populations, and how much a unit of their weight counts in each one's error."""
        population, bins = self._populations(group), step_of(scores, self.edges)
        is_inside = (ranges.first[population] <= bins) & (bins < ranges.stop[population])
        return population, is_inside / self.shares[population]

    def _populations(self, group: Ints) -> Ints:
        return np.vstack([group, group + self.n_groups, np.full(group.shape[1], 2 * self.n_groups)])
