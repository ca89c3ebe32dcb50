"""XGBoost with a penalty on each group's residual moments."""

from typing import Any

import numpy as np
import xgboost as xgb
from numpy.typing import NDArray
from scipy.special import expit

from fairmon.interventions.base import TrainingRows
from fairmon.interventions.trees import TreeModel
from fairmon.metrics.arrays import Floats, divide

_SMOOTHING = 0.3
# A push this large already moves a row as far as a wrong label would.
_LARGEST_PUSH = 4.0


class GroupRobustXGBClassifier(TreeModel):
    """Fit XGBoost, then go on boosting against each group's miscalibration.

    The later rounds penalise each group's mean(y - s) and mean((y - s)(2s - 1)), which measure a shift and a wrong
    slope. The result, `booster_`, is a plain XGBoost model.

    `n_estimators` bounds the first fit, which stops early on held-out rows. `strength` scales the penalty, and
    `xgb_params` go to XGBoost as they are.
    """

    intervention = "group_robust_xgboost"
    group_data = "training"
    _held_out_share = 0.15

    def __init__(
        self,
        *,
        n_estimators: int = 500,
        max_depth: int = 6,
        learning_rate: float = 0.1,
        robust_rounds: int = 60,
        strength: float = 10.0,
        xgb_params: dict[str, Any] | None = None,
        random_state: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.learning_rate = learning_rate
        self.robust_rounds = robust_rounds
        self.strength = strength
        self.xgb_params = xgb_params
        self.random_state = random_state

    def _fit(self, rows: TrainingRows) -> None:
        features, _ = self._boost(rows)
        params = self._params(rows.seed)
        matrix = xgb.QuantileDMatrix(features, rows.labels, enable_categorical=True, max_bin=params.get("max_bin"))
        objective = _MomentPenalty(rows, self.strength)
        self.booster_ = xgb.train(params, matrix, self.robust_rounds, obj=objective, xgb_model=self.booster_)


class _MomentPenalty:
    """The gradient of log loss plus the penalty. Its multipliers are smoothed over rounds, to damp oscillation."""

    def __init__(self, rows: TrainingRows, strength: float) -> None:
        self.rows = rows
        self.group_weights = [np.bincount(group, rows.weights) for group in rows.groups]
        self.multipliers = [np.zeros((2, len(weight))) for weight in self.group_weights]
        # A small group counts for more than its share, but not for as much as a large one.
        self.gains = [
            strength / len(rows.groups) * np.nan_to_num(np.sqrt(divide(len(rows.labels), weight)))
            for weight in self.group_weights
        ]
        self.squared_weights = [np.bincount(group, rows.weights**2) for group in rows.groups]

    def __call__(self, margins: NDArray[Any], _: xgb.DMatrix) -> tuple[Floats, Floats]:
        rows = self.rows
        scores = expit(margins.astype(np.float64))
        residual, slope, curvature = (rows.weights * (rows.labels - scores), 2 * scores - 1, scores * (1 - scores))
        push = np.zeros(len(scores))
        for k, group in enumerate(rows.groups):
            for moment, basis in enumerate((1.0, slope)):
                total = np.bincount(group, residual * basis)
                # Only what stands out from a group's noise is worth chasing.
                noise = self.squared_weights[k] * np.mean(curvature * basis**2)
                excess = total * np.nan_to_num(divide(total**2, total**2 + noise))
                target = self.gains[k] * np.nan_to_num(divide(excess, self.group_weights[k]))
                self.multipliers[k][moment] += _SMOOTHING * (target - self.multipliers[k][moment])
                push += self.multipliers[k][moment][group] * basis
        curvature = rows.weights * np.maximum(curvature, 1e-6)
        return -residual - push.clip(-_LARGEST_PUSH, _LARGEST_PUSH) * curvature, curvature
