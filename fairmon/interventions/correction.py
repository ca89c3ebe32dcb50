"""Trees that carry each group's correction through the features, so that no group is needed to predict."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xgboost as xgb

from fairmon.interventions.base import TrainingRows
from fairmon.interventions.group_errors import GroupErrors
from fairmon.interventions.stage_weights import CorrectionLimits, MovableRows, StageWeights
from fairmon.metrics.arrays import Floats

TREES_A_STAGE = 10
_DEEPEST = 4
# A large group's first rows say all that is needed about its features.
_MOST_TRAINING_ROWS, _MOST_HELD_OUT_ROWS = 30_000, 12_000
_TREES = {"learning_rate": 0.4, "min_child_weight": 200, "reg_lambda": 600, "base_score": 0}
_INHERITED = ("max_bin", "monotone_constraints", "interaction_constraints", "seed", "nthread", "device")


@dataclass(frozen=True)
class Correction:
    """The new log-odds are shift + scale x the old + the sum of each tree times its weight."""

    shift: float
    scale: float
    trees: xgb.Booster
    tree_weights: Floats


def fit_correction(
    features: pd.DataFrame,
    margins: Floats,
    rows: TrainingRows,
    errors: GroupErrors,
    limits: CorrectionLimits,
    *,
    params: dict[str, Any],
    rounds: int,
) -> Correction:
    """Grow trees in stages towards what the penalty asks for. After each stage, weigh all stages afresh."""
    random = np.random.default_rng(rows.seed)

    def sample(mask: Any, most: int) -> MovableRows:
        cell = rows.groups[-1]
        chance = (most / np.bincount(cell[mask], minlength=cell.max() + 1).clip(most))[cell]
        index = np.flatnonzero(mask & (random.random(len(mask)) < chance))
        return MovableRows(index, (rows.weights / chance)[index], margins, errors)

    used = rows.weights > 0
    training, held = (
        sample(used & ~rows.held_out, _MOST_TRAINING_ROWS),
        sample(used & rows.held_out, _MOST_HELD_OUT_ROWS),
    )
    options = {"enable_categorical": True, "max_bin": params.get("max_bin"), "nthread": params.get("nthread")}
    matrix = xgb.QuantileDMatrix(features.iloc[training.index], **options)
    held_matrix = xgb.QuantileDMatrix(features.iloc[held.index], ref=matrix, **options)
    inherited = {name: params[name] for name in _INHERITED if name in params}
    depth = min(params["max_depth"] or _DEEPEST, _DEEPEST)
    trees = xgb.Booster(_TREES | inherited | {"max_depth": depth}, [matrix, held_matrix])
    stages = StageWeights(held, errors, limits)
    for first in range(0, rounds, TREES_A_STAGE):
        target, curvature = stages.descent(training)
        curvature *= len(margins) / curvature.sum()
        target /= np.sqrt(np.average(target**2, weights=curvature)) + 1e-300
        boosted = training.boosted
        for tree in range(first, min(first + TREES_A_STAGE, rounds)):
            trees.boost(matrix, tree, grad=curvature * (boosted - training.boosted - target), hess=curvature)
            boosted = trees.predict(matrix, output_margin=True).astype(np.float64)
        training.add_stage(boosted)
        stages.add_stage(trees.predict(held_matrix, output_margin=True).astype(np.float64))
    shift, stretch, *weights = stages.best_allowed()
    return Correction(shift, 1 + stretch, trees, np.repeat(weights, TREES_A_STAGE)[:rounds])
