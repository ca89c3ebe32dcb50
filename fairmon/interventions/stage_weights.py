"""How much each stage of the booster's correcting trees counts: a small optimisation within the user's limits."""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr, expit

from fairmon.interventions.ceilings import Ceilings
from fairmon.interventions.group_errors import HALF_WEIGHT_ROWS, GroupErrors, group_sum_matrix
from fairmon.interventions.subproblem import LinearRanges, Quadratic, Subproblem
from fairmon.metrics.arrays import Floats, Ints
from fairmon.metrics.tolerance import LARGEST_DEFAULT_TOLERANCE

# How much a shift, a slope and a bend of the same size add to squared ECCE, roughly.
_SHAPE_WEIGHTS = np.array([[1.0], [0.4], [0.12]])
_FOCUS = 0.25  # a group with a quarter of the worst group's error counts half as much
# Log loss may rise by this share for each unit of accuracy that may be lost: 1% for 0.2 points.
LOG_LOSS_ALLOWANCE = 5.0
# The shares of the two budgets that a step aims to spend. It knows the loss of accuracy only roughly.
_SPENT = np.array([0.99, 0.9])
_NEAR = 0.4  # in log-odds: how close to the threshold a row must be to risk another decision
_WORSENING_WEIGHT = 30.0  # how much more an error counts where it grows in a group that has no ceiling
_LAST_STEPS, _HALVINGS = 3, 4


@dataclass(frozen=True)
class CorrectionLimits:
    strength: float
    max_accuracy_loss: float
    tolerance: float
    savings: Floats  # in log loss and in accuracy, against the plain model


class MovableRows:
    """Some rows, with the directions in which their log-odds may move: a constant, themselves, and each stage."""

    def __init__(self, index: Ints, weights: Floats, margins: Floats, errors: GroupErrors) -> None:
        self.index, self.weights, self.margins = index, weights / weights.sum(), margins[index]
        self.scores, self.group = expit(self.margins), errors.group[:, index]
        self.variance = self.scores * (1 - self.scores)
        self.directions = np.array([np.ones(len(index)), self.margins])
        self.boosted = np.zeros(len(index))

    def add_stage(self, boosted: Floats) -> None:
        self.directions = np.vstack([self.directions, boosted - self.boosted])
        self.boosted = boosted

    def moved_scores(self, coefficients: Floats) -> Floats:
        return np.asarray(expit(self.margins + coefficients @ self.directions))

    def costs(self, coefficients: Floats) -> Floats:
        """The rise in log loss and the loss of accuracy, if the old scores were right."""
        change = coefficients @ self.directions
        divergence = np.logaddexp(0, self.margins + change) - np.logaddexp(0, self.margins) - self.scores * change
        flipped = (self.margins + change > 0) != (self.margins > 0)
        return np.asarray(np.array([divergence, flipped * np.abs(2 * self.scores - 1)]) @ self.weights)

    def nearness(self, coefficients: Floats) -> Floats:
        """A smooth model of accuracy: moving a row's log-odds by d costs its nearness to the threshold x d² / 2."""
        halfway = self.margins + coefficients @ self.directions / 2
        return np.asarray(np.exp(-((halfway / _NEAR) ** 2) / 2) / (2 * _NEAR * np.sqrt(2 * np.pi)))

    def hessian(self, curvature: Floats) -> Floats:
        return np.asarray(self.directions * (self.weights * curvature) @ self.directions.T)


class StageWeights:
    """Minimise the log loss that a correction costs, plus a penalty on the errors that it leaves, within the limits.

    Each step solves a local model of that problem, whose prices for the limits then steer the next stage of trees.
    All of it is measured on held-out rows, since trees recognise the groups of their own rows too well.
    """

    def __init__(self, sample: MovableRows, errors: GroupErrors, limits: CorrectionLimits) -> None:
        self.sample, self.shapes = sample, errors.shapes
        self.group_sums = group_sum_matrix(sample.group, sample.weights, len(errors.sizes))
        self.shares = self.group_sums.sum(1).clip(1e-300)
        self.truth = errors.truth(sample.scores, sample.group)
        measured = np.bincount(sample.group.ravel(), minlength=len(errors.sizes)) >= 5
        group_weights = measured * errors.sizes / (errors.sizes + HALF_WEIGHT_ROWS)
        strength = limits.strength / float(sample.weights @ sample.variance) / len(sample.group)
        group_weights *= strength / max(group_weights.max(), 1e-12)
        penalties = group_weights * (_SHAPE_WEIGHTS * self._moments(sample.scores) ** 2).sum(0)
        self.moment_weights = group_weights * (penalties / max(penalties.max(), 1e-300)) ** _FOCUS * _SHAPE_WEIGHTS
        self.worsening_weights = _WORSENING_WEIGHT * np.concatenate([group_weights, group_weights, [0]])
        entropy = sample.weights @ (entr(sample.scores) + entr(1 - sample.scores))
        allowed = limits.max_accuracy_loss * np.array([LOG_LOSS_ALLOWANCE * entropy, 1])
        # Savings at most double a budget, so that a small limit still means a small correction.
        self.budgets = allowed + np.minimum(limits.savings, allowed)
        self.ceilings = Ceilings(sample.scores, sample.weights, sample.group, errors, limits.tolerance)
        self.error_unit = float(np.clip(limits.tolerance, 5e-5, LARGEST_DEFAULT_TOLERANCE))
        self.coefficients, self.accuracy_scale = np.zeros(2), 1.0
        self.cost_prices = np.zeros(2)
        self.bin_prices = np.zeros_like(self.ceilings.cumulative_residuals(sample.scores))

    def descent(self, training: MovableRows) -> tuple[Floats, Floats]:
        """Where each training row's log-odds would have to go, and how dear a miss is. Neither depends on its label."""
        scores = training.moved_scores(self.coefficients)
        pulls = self.moment_weights * self._moments(self.sample.moved_scores(self.coefficients)) / self.shares
        by_errors = (pulls[:, training.group] * self.shapes(scores, training.group)).sum((0, 1))
        by_cell = (self.bin_prices / self.ceilings.shares[:, None]).ravel()
        by_ceilings = by_cell[self.ceilings.cells(scores, training.group)].sum(0)
        of_log_loss, of_accuracy = self.cost_prices
        nearness = self.accuracy_scale * training.nearness(self.coefficients)
        stiffness = 1 + of_log_loss + of_accuracy * nearness / training.variance
        target = (by_errors + by_ceilings) / stiffness - self.coefficients @ training.directions
        return target, training.weights * training.variance * stiffness

    def add_stage(self, boosted: Floats) -> None:
        self.sample.add_stage(boosted)
        self.coefficients = np.append(self.coefficients, 0)
        self._step()

    def best_allowed(self) -> Floats:
        """The best coefficients of a few more steps. Each is first shrunk until it keeps the limits exactly."""
        candidates = [np.zeros_like(self.coefficients)]
        for _ in range(_LAST_STEPS):
            self._step()
            coefficients = self.coefficients
            while not self._is_allowed(coefficients):
                coefficients = 0.95 * coefficients
            candidates.append(coefficients)
        return min(candidates, key=self._objective)

    def _is_allowed(self, coefficients: Floats) -> bool:
        is_affordable = bool((self.sample.costs(coefficients) <= self.budgets + 1e-12).all())
        return is_affordable and not self.ceilings.are_broken(self.sample.moved_scores(coefficients)).any()

    def _objective(self, coefficients: Floats) -> float:
        return float(self.sample.costs(coefficients)[0]) + self._penalty(coefficients)

    def _penalty(self, coefficients: Floats) -> float:
        return float(np.sum(self.moment_weights * self._moments(self.sample.moved_scores(coefficients)) ** 2) / 2)

    def _moments(self, scores: Floats) -> Floats:
        """Each group's mean residual times each shape."""
        terms = (self.truth - scores) * self.shapes(scores, self.sample.group)
        return np.asarray((self.group_sums @ terms.reshape(3, -1).T).T / self.shares)

    def _penalty_model(self, scores: Floats) -> Quadratic:
        """The Gauss-Newton model of the penalty."""
        sample, moments, weights = self.sample, self._moments(scores).ravel(), self.moment_weights.ravel()
        changes = (self.truth - scores) * self.shapes.slopes(scores, sample.group) - self.shapes(scores, sample.group)
        directions = np.tile(sample.directions.T, (len(sample.group), 1))
        by_shape = [self.group_sums * part.ravel() @ directions for part in changes * (scores * (1 - scores))]
        jacobian = np.vstack([part / self.shares[:, None] for part in by_shape])
        return Quadratic(weights @ moments**2 / 2, weights * moments @ jacobian, jacobian.T * weights @ jacobian)

    def _cost_models(self, scores: Floats) -> tuple[Quadratic, Quadratic]:
        """Models of the two costs. Accuracy falls in jumps, so its smooth model is scaled towards what it really is."""
        sample, start = self.sample, self.coefficients
        log_loss, accuracy = sample.costs(start)
        gram, near = sample.hessian(scores * (1 - scores)), sample.hessian(sample.nearness(start))
        gram += np.diag(1e-4 * np.diag(gram) + 1e-12)
        # The scale rises at once and falls by halves, so that steps settle on the safe side of a jump.
        negligible = 0.1 * self.budgets[1]
        ratio = (accuracy + negligible) / (start @ near @ start / 2 + negligible)
        self.accuracy_scale = float(max(ratio, np.sqrt(self.accuracy_scale * ratio)))
        near *= self.accuracy_scale
        return (
            Quadratic(log_loss, sample.directions @ (sample.weights * (scores - sample.scores)), gram),
            Quadratic(float(start @ near @ start) / 2, near @ start, near),
        )

    def _step(self) -> None:
        ceilings, start = self.ceilings, self.coefficients
        scores = self.sample.moved_scores(start)
        slopes = ceilings.cumulative_slopes(scores, self.sample.directions)
        has_ceiling = np.isfinite(ceilings.limits)
        # Stages with opposite signs could fit the noise of a group's few held-out rows, and so slip under its ceiling.
        # A negative weight would also turn a monotone tree upside down.
        lowest = np.array([-np.inf, -0.9, *np.zeros(len(start) - 2)])
        problem = Subproblem(
            penalty=self._penalty_model(scores),
            costs=self._cost_models(scores),
            budgets=_SPENT * self.budgets,
            errors=LinearRanges(ceilings.cumulative_residuals(scores), slopes, self.error_unit),
            aims=ceilings.aims,
            is_hard=has_ceiling,
            soft_weights=self.worsening_weights * ~has_ceiling,
            lowest=lowest - start,
        )
        step, self.cost_prices, self.bin_prices = problem.solve(self.cost_prices)
        self.coefficients = np.maximum(start + self._trusted_share(problem, step) * step, lowest)

    def _trusted_share(self, problem: Subproblem, step: Floats) -> float:
        """Where a group's scores lie close together, the penalty bends more than its model, so steps overshoot."""
        gain = step @ problem.hessian(self.cost_prices) @ step / 2
        share = 1.0
        for _ in range(_HALVINGS):
            surprise = self._penalty(self.coefficients + share * step) - problem.penalty.at(share * step)[0]
            if surprise <= gain * share * (2 - share) / 2:
                break
            share /= 2
        return share
