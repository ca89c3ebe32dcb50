"""The convex problem that the booster solves at each step, in about ten unknowns and with no rows."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import minimize, nnls

from fairmon.metrics.arrays import Bools, Floats

_ROUNDING = 0.02  # how far a range's corners are rounded, as a share of its unit
_BINDING = 0.01  # a limit binds if less than this share of it is left


@dataclass(frozen=True)
class Quadratic:
    value: float
    gradient: Floats
    hessian: Floats

    def at(self, step: Floats) -> tuple[float, Floats]:
        """The value and the gradient."""
        gradient = self.gradient + self.hessian @ step
        return float(self.value + (self.gradient + gradient) @ step / 2), gradient


class LinearRanges:
    """Each population's ECCE, as the range of cumulative residuals that are linear in the step.

    A range has a corner wherever another bin becomes the highest or the lowest. A solver stalls on such corners, so
    they are rounded. The value stays exact at a step of 0.
    """

    def __init__(self, cumulative: Floats, slopes: Floats, unit: float) -> None:
        self.cumulative, self.slopes, self.unit = cumulative, slopes, unit
        self.offsets = np.ptp(cumulative, axis=1) - self._rounded(cumulative)[0]

    def at(self, step: Floats) -> tuple[Floats, Floats]:
        """The ranges, and their slopes in each cumulative residual."""
        ranges, by_bin = self._rounded(self.cumulative + self.slopes @ step)
        return ranges + self.offsets, by_bin

    def _rounded(self, cumulative: Floats) -> tuple[Floats, Floats]:
        # One pass gives both logsumexp and softmax, and is far quicker than SciPy's on arrays this small.
        both_signs = np.array([cumulative, -cumulative]) / (_ROUNDING * self.unit)
        highest = both_signs.max(2, keepdims=True)
        parts = np.exp(both_signs - highest)
        total = parts.sum(2, keepdims=True)
        at_top, at_bottom = parts / total
        return _ROUNDING * self.unit * (highest + np.log(total)).sum((0, 2)), at_top - at_bottom


class _Point(NamedTuple):
    objective: float
    gradient: Floats
    room: Floats  # what is left of each limit: the costs, the hard aims, and the lowest steps
    room_slopes: Floats


@dataclass(frozen=True)
class Subproblem:
    """Minimise log loss + `penalty` + the weighted squares by which errors pass soft aims, within all the limits."""

    penalty: Quadratic
    costs: tuple[Quadratic, Quadratic]  # log loss and accuracy
    budgets: Floats
    errors: LinearRanges
    aims: Floats
    is_hard: Bools
    soft_weights: Floats
    lowest: Floats

    def hessian(self, cost_prices: Floats) -> Floats:
        """Of the Lagrangian, with these multipliers for the costs."""
        (log_loss, accuracy), (of_log_loss, of_accuracy) = self.costs, cost_prices
        return np.asarray(self.penalty.hessian + (1 + of_log_loss) * log_loss.hessian + of_accuracy * accuracy.hessian)

    def solve(self, cost_prices: Floats) -> tuple[Floats, Floats, Floats]:
        """The best step, the Lagrange multiplier of each cost, and that of each population's residual in each bin.

        `cost_prices` are the last step's multipliers. They only set the scale in which the solver searches.
        """
        unit = min(self.budgets[0], self.penalty.value + self.costs[0].value + 1e-12)
        hessian = self.hessian(cost_prices)
        hessian += np.diag(1e-10 * np.diag(hessian))
        basis = solve_triangular(np.linalg.cholesky(hessian / unit), np.eye(len(hessian)), lower=True).T

        @cache
        def at(*position: float) -> _Point:
            point = self._at(basis @ np.array(position))
            return _Point(point.objective / unit, point.gradient @ basis / unit, point.room, point.room_slopes @ basis)

        position = minimize(
            lambda position: at(*position)[:2],
            np.zeros(len(basis)),
            jac=True,
            method="SLSQP",
            constraints={"type": "ineq", "fun": lambda z: at(*z).room, "jac": lambda z: at(*z).room_slopes},
            options={"ftol": 1e-3, "maxiter": 40},
        ).x
        if not np.isfinite(position).all():
            position = np.zeros(len(basis))
        point, step = at(*position), basis @ position
        # At the optimum, the objective's gradient is a positive mix of those of the limits that bind.
        prices = unit * nnls(point.room_slopes.T * (point.room < _BINDING), point.gradient, maxiter=10_000)[0]
        errors, by_bin = self.errors.at(step)
        error_prices = self.soft_weights * (errors - self.aims).clip(0)
        error_prices[self.is_hard] = prices[2 : 2 + self.is_hard.sum()] / self.errors.unit
        # A bin's residual is in its own cumulative residual and in all that follow.
        return step, prices[:2] / self.budgets, error_prices[:, None] * by_bin[:, ::-1].cumsum(1)[:, ::-1]

    def _at(self, step: Floats) -> _Point:
        penalty, penalty_slopes = self.penalty.at(step)
        costs, cost_slopes = map(np.array, zip(*(cost.at(step) for cost in self.costs), strict=True))
        errors, by_bin = self.errors.at(step)
        excess, error_slopes = errors - self.aims, np.einsum("pb,pbd->pd", by_bin, self.errors.slopes)
        pulls, hard, bounded = self.soft_weights * excess.clip(0), self.is_hard, np.isfinite(self.lowest)
        limits = [
            (1 - costs / self.budgets, -cost_slopes / self.budgets[:, None]),
            (-excess[hard] / self.errors.unit, -error_slopes[hard] / self.errors.unit),
            ((step - self.lowest)[bounded], np.eye(len(step))[bounded]),
        ]
        room, room_slopes = map(np.concatenate, zip(*limits, strict=True))
        objective = costs[0] + penalty + pulls @ excess.clip(0) / 2
        return _Point(objective, cost_slopes[0] + penalty_slopes + pulls @ error_slopes, room, room_slopes)
