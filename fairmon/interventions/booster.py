"""XGBoost that is calibrated for each group, and needs no group to predict."""

from typing import Any

import numpy as np
import pandas as pd
import xgboost as xgb
from scipy.special import expit

from fairmon.errors import InputError
from fairmon.interventions.base import TrainingRows
from fairmon.interventions.ceilings import tolerance_for
from fairmon.interventions.correction import fit_correction
from fairmon.interventions.group_errors import OPTIMISM, GroupErrors, recalibrated
from fairmon.interventions.savings import best_blend
from fairmon.interventions.stage_weights import CorrectionLimits
from fairmon.interventions.trees import TreeModel, blended, rescaled

_SHALLOW = {"learning_rate": 0.5, "reg_lambda": 100, "max_bin": 64}
_SHALLOW_DEPTH, _SHALLOW_ROUNDS, _SHALLOW_PATIENCE = 3, 100, 10


class GroupRobustXGBClassifier(TreeModel):
    """Fit XGBoost, measure each group's miscalibration, and add trees that correct it through the features.

    The result, `booster_`, is a plain XGBoost model. If no group's error stands out from noise, it gets no further
    trees, and `corrected_` is false.

    `robust_rounds` is the number of correcting trees. `strength` weighs the groups' errors against log loss. The
    result loses at most `max_accuracy_loss` of expected accuracy against plain XGBoost. A blend with shallow trees
    first gains what it can, so that the correction has more to spend. To help the worst groups, the correction may
    raise the estimated error of everyone or a calibrated group, but not past `tolerance`. That is by default the
    tolerance of fairmon's calibration check, and `math.inf` lifts it.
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
        strength: float = 30.0,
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
        if scale != 1:
            self.booster_ = rescaled(self.booster_, scale, shift)
        if not self.corrected_:
            return
        params, savings = self._params(rows.seed), np.zeros(2)
        shallow = self._shallow_trees(features, rows, params)
        shallow_margins = shallow.inplace_predict(features, predict_type="margin").clip(-30, 30)
        if blend := best_blend(rows, margins, shallow_margins):
            self.booster_, savings = blended(self.booster_, shallow, blend.share), blend.savings
            margins = margins + blend.share * (shallow_margins - margins)
            errors = GroupErrors.measure(rows, expit(margins), recalibrated(rows, margins)[2], OPTIMISM)
        limits = CorrectionLimits(self.strength, self.max_accuracy_loss, tolerance, savings)
        found = fit_correction(features, margins, rows, errors, limits, params=params, rounds=self.robust_rounds)
        self.booster_ = rescaled(self.booster_, found.scale, found.shift, found.trees, found.tree_weights)

    def _shallow_trees(self, features: pd.DataFrame, rows: TrainingRows, params: dict[str, Any]) -> xgb.Booster:
        """A quick second model. Its mistakes differ from the first one's, so a blend of the two beats both."""
        depth = min(params["max_depth"] or _SHALLOW_DEPTH, _SHALLOW_DEPTH)
        kept = {name: value for name, value in params.items() if name != "lambda"}
        rounds = min(self.n_estimators, _SHALLOW_ROUNDS)
        return self._trained(features, rows, kept | _SHALLOW | {"max_depth": depth}, rounds, patience=_SHALLOW_PATIENCE)
