"""A decision threshold for each group."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from fairmon.errors import InputError, suggestion
from fairmon.interventions.base import NeedsGroupsToPredict, TrainingRows
from fairmon.interventions.calibrators import log_odds
from fairmon.interventions.groups import FittedGroups, rows_by_group
from fairmon.interventions.wrapper import Wrapper
from fairmon.metrics.arrays import Floats
from fairmon.metrics.decisions import highest_tie, is_above

_CONSTRAINTS = ("independence", "separation")


class GroupThresholdClassifier(NeedsGroupsToPredict, Wrapper):
    """Give each group the threshold that brings its rates nearest to everyone's at `threshold`.

    The rates are the selection rate for "independence", and the true and false positive rates for "separation".
    Decisions are never random. A group that is unseen, or has under `min_rows` held-out rows behind a rate, keeps
    `threshold`. `predict_proba` shifts each group's log-odds so that the one rule, score > `threshold`, gives the
    decisions. The shifted scores are no longer calibrated.
    """

    stage = "post-processing"
    _own_group_data = "inference"

    def __init__(
        self,
        estimator: Any = None,
        *,
        constraint: str = "independence",
        threshold: float = 0.5,
        min_rows: int = 30,
        random_state: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.constraint = constraint
        self.threshold = threshold
        self.min_rows = min_rows
        self.random_state = random_state

    @property
    def intervention(self) -> str:  # type: ignore[override]
        return f"{self.constraint}_thresholds"

    @property
    def _threshold(self) -> float:  # type: ignore[override]
        return self.threshold

    def _fit(self, rows: TrainingRows) -> None:
        if self.constraint not in _CONSTRAINTS:
            raise InputError(
                f"constraint: {self.constraint!r} is not known. {suggestion(self.constraint, _CONSTRAINTS)}"
            )
        if not 0 < self.threshold < 1:
            raise InputError(f"threshold must lie between 0 and 1, not {self.threshold}.")
        held = self._fit_base(rows)
        scores = self._scores(held.X)
        # One row of weights for each rate's denominator.
        mass = held.weights * np.array([held.labels, 1 - held.labels] if self.constraint == "separation" else [[1]])
        targets = mass @ is_above(scores, self.threshold) / mass.sum(1).clip(1e-300)
        self.groups_ = FittedGroups.learn(held.sensitive)
        self.thresholds_ = np.full(len(self.groups_.cells), float(self.threshold))
        for cell, index in rows_by_group(self.groups_.crossed(held.sensitive)).items():
            if np.count_nonzero(mass[:, index], axis=1).min() >= max(self.min_rows, 1):
                self.thresholds_[cell] = self._nearest(scores[index], mass[:, index], targets)

    def _nearest(self, scores: Floats, mass: Floats, targets: Floats) -> float:
        order = np.argsort(scores)
        scores, below = scores[order], np.pad(mass[:, order].cumsum(1), ((0, 0), (1, 0)))
        distinct = np.unique([0, *scores, 1])
        cuts = np.append((distinct[1:] + distinct[:-1]) / 2, self.threshold)
        highest_ties = np.append(cuts[:-1], highest_tie(self.threshold))
        rates = 1 - below[:, np.searchsorted(scores, highest_ties, side="right")] / below[:, -1:]
        misses = np.abs(rates - targets[:, None]).max(0)
        return float(cuts[np.lexsort((np.abs(cuts - self.threshold), misses.round(12)))[0]])

    def _group_scores(self, X: Any, sensitive: pd.DataFrame) -> Floats:
        scores, cuts = self._scores(X), np.append(self.thresholds_, self.threshold)[self.groups_.crossed(sensitive)]
        shifted = expit(log_odds(scores) - log_odds(cuts) + log_odds(np.array([self.threshold])))
        # Rounding must not carry a score across the threshold.
        above = np.maximum(shifted, np.nextafter(highest_tie(self.threshold), 1))
        below = np.minimum(shifted, self.threshold)
        return np.where(cuts == self.threshold, scores, np.where(scores > cuts, above, below))
