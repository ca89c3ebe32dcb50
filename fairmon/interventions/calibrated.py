"""Post-processors that map a model's score to a calibrated one."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit

from fairmon.errors import InputError, suggestion
from fairmon.interventions.base import NeedsGroupsToPredict, TrainingRows
from fairmon.interventions.calibrators import CALIBRATORS, Line, ScoreMap, log_odds
from fairmon.interventions.ceilings import Ceilings, allowed_share, tolerance_for
from fairmon.interventions.group_errors import GroupErrors
from fairmon.interventions.groups import FittedGroups, rows_by_group
from fairmon.interventions.wrapper import Wrapper
from fairmon.metrics.arrays import Floats
from fairmon.metrics.groups import FEWEST_PEOPLE

_KNOTS = 8
_FEWEST_OF_EACH_CLASS = 5
_LARGE_SHARE = 0.1
# What the score test gives calibrated scores once in a hundred times.
_RARE_NOISE = 9.2


class CalibratedClassifier(Wrapper):
    """One calibrator for everyone, fitted on held-out rows.

    `method` is histogram, isotonic, platt, beta, temperature, bbq, enir or platt_binner.
    """

    stage = "post-processing"
    _own_group_data = "none"

    def __init__(self, estimator: Any = None, *, method: str = "beta", random_state: int | None = None) -> None:
        self.estimator = estimator
        self.method = method
        self.random_state = random_state

    @property
    def intervention(self) -> str:  # type: ignore[override]
        return f"{self.estimator.intervention}_{self.method}" if self.group_data != "none" else self.method

    def _fit(self, rows: TrainingRows) -> None:
        fit = _calibrator(self.method)
        held = self._fit_base(rows)
        self.calibrator_ = fit(super()._scores(held.X), held.labels, held.weights)

    def _scores(self, X: Any) -> Floats:
        return self.calibrator_(super()._scores(X))  # type: ignore[no-any-return]


class GroupCalibrator(NeedsGroupsToPredict, Wrapper):
    """A calibrator for each group, or for each crossing of several attributes.

    Each is blended with everyone's, by how far the group's difference stands out from noise. A group that is unseen,
    or has under `min_rows` held-out rows or five of either class, gets everyone's alone.
    """

    stage = "post-processing"
    intervention = "per_group_calibrator"
    _own_group_data = "inference"

    def __init__(
        self, estimator: Any = None, *, method: str = "platt", min_rows: int = 50, random_state: int | None = None
    ) -> None:
        self.estimator = estimator
        self.method = method
        self.min_rows = min_rows
        self.random_state = random_state

    def _fit(self, rows: TrainingRows) -> None:
        fit = _calibrator(self.method)
        held = self._fit_base(rows)
        scores = self._scores(held.X)
        self.groups_ = FittedGroups.learn(held.sensitive)
        self.calibrator_ = fit(scores, held.labels, held.weights)
        self.calibrators_: list[ScoreMap | None] = [None] * len(self.groups_.cells)
        self.shares_ = np.zeros(len(self.groups_.cells))
        for cell, index in rows_by_group(self.groups_.crossed(held.sensitive)).items():
            labels, weights = held.labels[index], held.weights[index]
            if len(index) >= self.min_rows and min(labels.sum(), (1 - labels).sum()) >= _FEWEST_OF_EACH_CLASS:
                self.calibrators_[cell] = fit(scores[index], labels, weights / weights.mean())
                self.shares_[cell] = _share_beyond_noise(self.calibrator_(scores[index]), labels, weights)

    def _group_scores(self, X: Any, sensitive: pd.DataFrame) -> Floats:
        scores = self._scores(X)
        blended = self.calibrator_(scores)
        for cell, index in rows_by_group(self.groups_.crossed(sensitive)).items():
            if cell >= 0 and (own := self.calibrators_[cell]):
                blended[index] += self.shares_[cell] * (own(scores[index]) - blended[index])
        return np.asarray(blended.clip(0, 1))


def _share_beyond_noise(scores: Floats, labels: Floats, weights: Floats, noise: float = 2) -> float:
    """James-Stein shrinkage, from the score test of a shift and a slope, whose mean is 2 under noise alone."""
    shapes = weights * np.array([np.ones(len(scores)), scores - scores.mean()])
    found, covariance = shapes @ (labels - scores), shapes * (scores * (1 - scores) + 1e-4) @ shapes.T
    return 1 - noise / max(float(found @ np.linalg.pinv(covariance) @ found), noise)


class GroupRobustCalibrator(Wrapper):
    """One rising map for everyone, fitted on log loss plus `strength` times the worst groups' calibration error.

    It sees groups on the held-out rows only. It takes no calibrated population past `tolerance`. That is by default
    the tolerance of fairmon's calibration check, and `math.inf` lifts it.
    """

    stage = "post-processing"
    intervention = "group_robust_calibrator"
    _own_group_data = "validation"

    def __init__(
        self,
        estimator: Any = None,
        *,
        strength: float = 3.0,
        tolerance: float | None = None,
        random_state: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.strength = strength
        self.tolerance = tolerance
        self.random_state = random_state

    def _fit(self, rows: TrainingRows) -> None:
        tolerance = tolerance_for(rows, self.tolerance)
        held = self._fit_base(rows)
        margins = log_odds(super()._scores(held.X))
        knots = np.unique([*np.quantile(margins, np.linspace(0, 1, _KNOTS)), *log_odds(np.array([0.0, 1.0]))])
        # The map is its lowest value plus a rise between each pair of knots.
        ramps = ((margins - knots[:-1, None]) / np.diff(knots)[:, None]).clip(0, 1)
        design, unchanged = np.vstack([np.ones(len(margins)), ramps]), np.diff(knots, prepend=0)
        bounds = [(None, None), *((rise / 100, None) for rise in unchanged[1:])]
        losses = (_RobustLoss(design, unchanged, expit(margins), held, strength) for strength in (0, self.strength))
        plain, robust = (minimize(loss, unchanged, jac=True, method="SLSQP", bounds=bounds).x for loss in losses)
        self.calibrator_ = Line(knots, _under_ceilings(design, unchanged, plain, robust, held, tolerance).cumsum())

    def _scores(self, X: Any) -> Floats:
        return np.asarray(expit(self.calibrator_(log_odds(super()._scores(X)))))


def _under_ceilings(
    design: Floats, unchanged: Floats, plain: Floats, robust: Floats, rows: TrainingRows, tolerance: float
) -> Floats:
    """Go towards the map that calibrates everyone, as far as the rows prove an error, and on towards the robust one."""

    def measured(rises: Floats) -> tuple[GroupErrors, Ceilings]:
        scores = expit(rises @ design)
        errors = GroupErrors.measure(rows, scores, rows.labels - scores)
        return errors, Ceilings(scores, rows.weights / rows.weights.sum(), errors.group, errors, tolerance)

    def furthest(start: Floats, end: Floats, *ceilings: Ceilings) -> Floats:
        return start + allowed_share(lambda share: expit((start + share * (end - start)) @ design), *ceilings) * (
            end - start
        )

    as_given = measured(unchanged)[1]
    if proven := _share_beyond_noise(expit(unchanged @ design), rows.labels, rows.weights, _RARE_NOISE):
        # A small group can look calibrated by chance, and must not hold back a map that all others need.
        errors = measured(plain)[0]
        is_large = errors.sizes >= _LARGE_SHARE * errors.sizes.sum() / len(errors.group)
        as_given.lift_all_but(errors.stands_out | (is_large & errors.stands_out.any()))
    for_everyone = furthest(unchanged, unchanged + proven * (plain - unchanged), as_given)
    return furthest(for_everyone, robust, as_given, measured(for_everyone)[1])


class _RobustLoss:
    """Log loss, plus a soft maximum over groups of squared residual moments, less what noise would give them."""

    def __init__(self, design: Floats, unchanged: Floats, scores: Floats, rows: TrainingRows, strength: float) -> None:
        self.design, self.unchanged, self.rows, self.strength = design, unchanged, rows, strength
        self.bases = np.array([np.ones(len(scores)), 2 * scores - 1])
        self.mass = [np.bincount(group, rows.weights) for group in rows.groups]
        variance = rows.weights**2 * scores * (1 - scores) * (self.bases**2).sum(0)
        noise = np.concatenate([np.bincount(g, variance) / m**2 for g, m in zip(rows.groups, self.mass, strict=True)])
        start = (self._moments(rows.labels - scores) ** 2).sum(0)
        # A group counts as far as its error stands out from its noise.
        self.trust = (1 - 2 * noise / start.clip(1e-12)).clip(0) * (np.concatenate(self.mass) >= FEWEST_PEOPLE)

    def _moments(self, residuals: Floats) -> Floats:
        terms = self.rows.weights * residuals * self.bases
        by_partition = zip(self.rows.groups, self.mass, strict=True)
        return np.hstack([[np.bincount(group, term) / mass for term in terms] for group, mass in by_partition])

    def __call__(self, rises: Floats) -> tuple[float, Floats]:
        rows, margins = self.rows, rises @ self.design
        scores, size = expit(margins), len(margins)
        moments = self._moments(rows.labels - scores)
        errors = self.trust * (moments**2).sum(0)
        worst = np.sqrt(np.sum(errors**2) + 1e-18)
        pulls = np.split(2 * self.trust * errors / worst * moments, np.cumsum([len(m) for m in self.mass])[:-1], axis=1)
        parts = zip(pulls, self.mass, rows.groups, strict=True)
        push = sum(((pull / mass)[:, group] * self.bases).sum(0) for pull, mass, group in parts)
        slope = rows.weights * ((scores - rows.labels) / size - self.strength * push * scores * (1 - scores))
        change = np.cumsum(rises - self.unchanged)
        loss = rows.weights @ (np.logaddexp(0, margins) - rows.labels * margins) + change @ change
        gradient = self.design @ slope + 2 * change[::-1].cumsum()[::-1] / size
        return float(loss + self.strength * worst * size), gradient * size


def _calibrator(method: str) -> Any:
    if method not in CALIBRATORS:
        raise InputError(f"method: {method!r} is not a calibrator. {suggestion(str(method), CALIBRATORS)}")
    return CALIBRATORS[method]
