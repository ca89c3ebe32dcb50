"""How far a correction may take the calibration error of everyone, and of each group."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from fairmon.errors import InputError
from fairmon.interventions.base import TrainingRows
from fairmon.interventions.calibrators import step_of
from fairmon.interventions.group_errors import HALF_WEIGHT_ROWS, OPTIMISM, GroupErrors, group_sum_matrix, recalibrated
from fairmon.metrics.arrays import Bools, Floats, Ints
from fairmon.metrics.groups import FEWEST_PEOPLE
from fairmon.metrics.tolerance import default_tolerance

_BINS = 32
# As shares of the tolerance: the highest error that a correction aims for, and how far it may miss an aim.
_AIM, _SLACK = 0.8, 0.03
# An error is known only roughly, so its aim is lower by some standard errors, up to this share of the tolerance.
_STANDARD_ERRORS, _LARGEST_MARGIN = 1.645, 0.4
# A model's own error, which its training rows cannot show, may be this many of everyone's standard errors. A group's
# error is clearly past the tolerance by as many of its own.
_DOUBT = 2.0
_HALVINGS = 10
NO_LIMIT = 2.0  # no ECCE is above 1


def tolerance_for(rows: TrainingRows, given: float | None) -> float:
    """By default, that of the calibration check."""
    if given is None:
        outcome_rate = np.average(rows.labels, weights=rows.weights, keepdims=True)
        return float(default_tolerance(outcome_rate, outcome_rate)[0])
    if not given >= 0:
        raise InputError(f"tolerance must be a number from 0 up, not {given}.")
    return min(given, NO_LIMIT)


class Ceilings:
    """A ceiling on each population's expected ECCE.

    Each group is a population twice: with the outcomes that its measured error implies and, unless that error stands
    out from noise, with the error of the typical group. A model that scores one group too low scores the others too
    high, and a small one may not show it. Everyone is the last population, and is taken as calibrated.
    """

    def __init__(self, scores: Floats, weights: Floats, group: Ints, errors: GroupErrors, tolerance: float) -> None:
        self.n_groups, self.weights, self.group = len(errors.sizes), weights, group
        population = self._populations(group)
        self.truth = np.vstack([errors.truth(scores, group), errors.truth(scores, errors.typical), scores])
        self.edges = np.quantile(scores, np.arange(1, _BINS) / _BINS, weights=weights, method="inverted_cdf")
        self.size = 2 * self.n_groups + 1
        self.shares = np.bincount(population.ravel(), np.tile(weights, len(population)), self.size)
        self.shares = self.shares.clip(1e-300)
        before = np.ptp(self.cumulative_residuals(scores), axis=1)
        is_measured = np.bincount(population.ravel(), minlength=self.size) >= FEWEST_PEOPLE
        applies = is_measured & np.concatenate([np.ones(self.n_groups, bool), ~errors.stands_out, [True]])
        sizes = np.concatenate([errors.sizes, errors.sizes, [errors.sizes.sum() / len(group)]]).clip(1)
        noise = np.sqrt(weights @ (scores * (1 - scores)) / sizes)
        # A small group's error will always be in doubt, and its margin must not hold back the help for all others.
        margins = np.minimum(_STANDARD_ERRORS * noise, _LARGEST_MARGIN * tolerance) * sizes / (sizes + HALF_WEIGHT_ROWS)
        self.aims = np.where(applies, np.maximum(before, _AIM * tolerance - margins.clip(_DOUBT * noise[-1])), np.inf)
        # A group that is clearly past the tolerance already is only discouraged from getting worse.
        self.limits = np.where(before - _DOUBT * noise < tolerance, self.aims + _SLACK * tolerance, np.inf)

    def cumulative_residuals(self, scores: Floats) -> Floats:
        """By population and bin of scores, starting from 0. A population's ECCE is the range of its row."""
        residuals = (self.weights * (self.truth - scores)).ravel()
        sums = np.bincount(self.cells(scores, self.group).ravel(), residuals, self.size * (_BINS + 1))
        return np.asarray(sums.reshape(self.size, -1).cumsum(axis=1) / self.shares[:, None])

    def cumulative_slopes(self, scores: Floats, directions: Floats) -> Floats:
        """How fast those change as the log-odds move in each direction, if no row changes its bin."""
        cells = self.cells(scores, self.group)
        summing = group_sum_matrix(cells, self.weights * scores * (1 - scores), self.size * (_BINS + 1))
        sums = (summing @ np.tile(directions.T, (len(cells), 1))).reshape(self.size, _BINS + 1, -1)
        return np.asarray(-sums.cumsum(axis=1) / self.shares[:, None, None])

    def lift_all_but(self, groups: Bools) -> None:
        self.limits[~np.concatenate([groups, groups, [False]])] = np.inf

    def are_broken(self, scores: Floats) -> Bools:
        return np.asarray(np.ptp(self.cumulative_residuals(scores), axis=1) > self.limits)

    def cells(self, scores: Floats, group: Ints) -> Ints:
        """For any rows: where each of their populations has their bin, in the flattened cumulative residuals."""
        return np.asarray(self._populations(group) * (_BINS + 1) + step_of(scores, self.edges) + 1)

    def _populations(self, group: Ints) -> Ints:
        return np.vstack([group, group + self.n_groups, np.full(group.shape[1], 2 * self.n_groups)])


def allowed_share(scores_at: Callable[[float], Floats], *ceilings: Ceilings) -> float:
    """How much of a change keeps within the ceilings, from 0 to 1. `scores_at` gives the scores at any share."""
    allowed, share, broken = 0.0, 1.0, 1.0
    for _ in range(_HALVINGS):
        scores = scores_at(share)
        if any(each.are_broken(scores).any() for each in ceilings):
            broken = share
        elif (allowed := share) == 1:
            break
        share = (allowed + broken) / 2
    return allowed


def share_of_robust_model(rows: TrainingRows, plain: Floats, robust: Floats, tolerance: float) -> float:
    """The most weight that a robust model may have in a blend with the plain one. Both are given as log-odds."""
    plain, held = plain.clip(-30, 30), rows.held_out & (rows.weights > 0)
    errors = GroupErrors.measure(rows, expit(plain), recalibrated(rows, plain)[2], OPTIMISM)
    start, change, weights = plain[held], (robust - plain)[held], rows.weights[held]
    ceilings = Ceilings(expit(start), weights / weights.sum(), errors.group[:, held], errors, tolerance)
    return allowed_share(lambda share: expit(start + share * change), ceilings)
