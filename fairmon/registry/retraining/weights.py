"""Training weights that favour the rows since the drift began, without losing what the earlier rows teach."""

from datetime import datetime

import numpy as np
import pandas as pd
import xgboost as xgb
from scipy.special import expit, logit

from fairmon.ingest.sample import Sample
from fairmon.interventions.features import Features, with_ascii_categories
from fairmon.metrics.arrays import Bools, Floats
from fairmon.registry.retraining.rows import column, residuals, since, window_of_step

_HALVINGS_SINCE_ONSET = 2
_WEIGHT_BEFORE_ONSET = 0.25
_LARGEST_TILT = 10
# Shallow trees that split only on a gain of about three standard errors.
_TREES = {
    "objective": "binary:logistic",
    "max_depth": 2,
    "learning_rate": 0.5,
    "min_child_weight": 5,
    "gamma": 8,
    "max_cat_to_onehot": 10_000,
}
_ROUNDS, _NEWTON_STEPS = 15, 4


def latest_change(rows: Sample, onset: datetime, fewest_rows: int) -> datetime:
    """The onset or, if outcomes have stepped again since then, that window. A model is needed for today's outcomes."""
    rows = rows[since(rows, onset)]
    step = window_of_step(rows, residuals(rows), -residuals(rows))
    return step if step and since(rows, step).sum() >= fewest_rows else onset


def recency_weights(rows: Sample, onset: datetime) -> Floats:
    """Sampling weights that fall from the newest row back to the onset, and stay level before it."""
    recent = since(rows, onset)
    later_rows = len(rows) - rows.logged["time"].rank(method="max").to_numpy()
    recency = np.where(recent, 0.5 ** (_HALVINGS_SINCE_ONSET * later_rows / recent.sum()), _WEIGHT_BEFORE_ONSET)
    return column(rows, "weight") * recency


def training_weights(rows: Sample, onset: datetime, known: pd.DataFrame) -> Floats:
    """As `recency_weights`, with each earlier row tilted by how much likelier its label has become.

    Left as they are, earlier rows would teach the old outcome rates. Tilted, they follow the new ones. `known` holds
    the columns that may show where the rates changed.
    """
    weights, recent = recency_weights(rows, onset), since(rows, onset)
    if recent.all():
        return weights
    labels, scores = column(rows, "label"), column(rows, "score").clip(1e-6, 1 - 1e-6)
    table = pd.concat([known, rows.logged["score"]], axis=1, ignore_index=True)
    table = with_ascii_categories(Features.learn(table).encode(table))
    old = _corrected(table, labels, column(rows, "weight"), logit(scores), ~recent)
    new = _corrected(table, labels, column(rows, "weight"), old, recent)
    side = 2 * labels - 1
    tilt = (expit(side * new) / expit(side * old)).clip(max=_LARGEST_TILT)
    return np.where(recent, weights, weights * tilt)


def _corrected(table: pd.DataFrame, labels: Floats, weights: Floats, margins: Floats, among: Bools) -> Floats:
    """`margins` for all rows, moved to fit the outcomes `among` some."""
    y, w = labels[among], weights[among] / weights[among].mean()
    fitted = xgb.DMatrix(table[among], y, weight=w, base_margin=margins[among], enable_categorical=True)
    everyone = xgb.DMatrix(table, base_margin=np.zeros(len(table)), enable_categorical=True)
    shift = xgb.train(_TREES, fitted, _ROUNDS).predict(everyone, output_margin=True).astype(np.float64)
    # The trees stop short, once what is left is within noise. Refit the level and size of what they found.
    design, factors = np.column_stack([np.ones(len(shift)), shift]), np.array([0.0, 1.0])
    for _ in range(_NEWTON_STEPS):
        p, part = expit(margins + design @ factors)[among], design[among]
        factors += np.linalg.solve(part.T * (w * p * (1 - p)) @ part + np.eye(2), part.T @ (w * (y - p))).clip(-1, 1)
    return np.asarray(margins + design @ factors)
