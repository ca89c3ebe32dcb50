"""XGBoost that is calibrated for each group, and needs no group to predict."""

from typing import Any

import numpy as np
from scipy.special import expit

from fairmon.errors import InputError
from fairmon.interventions.base import TrainingRows
from fairmon.interventions.ceilings import tolerance_for
from fairmon.interventions.correction import CorrectionLimits, fit_correction
from fairmon.interventions.group_errors import OPTIMISM, GroupErrors, recalibrated
from fairmon.interventions.trees import TreeModel, rescaled


class GroupRobustXGBClassifier(TreeModel):
    """Fit XGBoost, measure each group's miscalibration, and add trees that correct it through the features.

    The result, `booster_`, is a plain XGBoost model. If no group's error stands out from noise, it gets no further
    trees, and `corrected_` is false.

    `robust_rounds` is the number of correcting trees. `strength` weighs the groups' errors against log loss, and is
    lowered as far as needed to lose at most `max_accuracy_loss` of expected accuracy. To help the worst groups, the
    correction may raise the estimated error of everyone or a calibrated group, but not past `tolerance`. That is by
    default the tolerance of fairmon's calibration check, and `math.inf` lifts it.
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
        robust_rounds: int = 80,
        strength: float = 10.0,
        max_accuracy_loss: float = 0.002,
        tolerance: float | None = None,
        xgb_params: dict[str, Any] | None = None,
        random_state: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.learning_rate = learning_rate
        self.robust_rounds = robust_rounds
        self.strength = strength
        self.max_accuracy_loss = max_accuracy_loss
        self.tolerance = tolerance
        self.xgb_params = xgb_params
        self.random_state = random_state

    def _fit_trees(self, rows: TrainingRows) -> None:
        for name in ("robust_rounds", "strength", "max_accuracy_loss"):
            if not 0 <= (getattr(self, name) or 0) < np.inf:
                raise InputError(f"{name} must be a number from 0 up, not {getattr(self, name)}.")
        tolerance = tolerance_for(rows, self.tolerance)
        features = self._boost(rows)
        self.corrected_ = False
        if not (self.robust_rounds and self.strength and self.max_accuracy_loss):
            return
        margins = self._margins(features)
        scale, shift, residuals = recalibrated(rows, margins)
        margins = (scale * margins + shift).clip(-30, 30)
        errors = GroupErrors.measure(rows, expit(margins), residuals, OPTIMISM)
        self.corrected_ = bool(errors.stands_out.any())
        if self.corrected_:
            limits = CorrectionLimits(self.strength, self.max_accuracy_loss, tolerance)
            params = self._params(rows.seed)
            correction = fit_correction(
                features, margins, rows, errors, limits, params=params, rounds=self.robust_rounds
            )
            scale, shift = correction.scale * scale, correction.scale * shift + correction.shift
            self.booster_ = rescaled(self.booster_, scale, shift, correction.trees, correction.tree_weights)
        elif scale != 1:
            self.booster_ = rescaled(self.booster_, scale, shift)
