"""Pick one of several base models on held-out rows."""

from typing import Any

import numpy as np

from fairmon.config.methods import GroupData
from fairmon.errors import InputError
from fairmon.interventions.base import Intervention, TrainingRows
from fairmon.interventions.external import scores_of
from fairmon.interventions.scorers import group_rows, largest_ecce
from fairmon.interventions.wrapper import fit_base, held_out_rows, input_for, most_group_data, needs_fitting
from fairmon.metrics.arrays import Floats


class _Tuned(Intervention):
    stage = "in-processing"
    _own_group_data: GroupData

    def __init__(self, candidates: Any = (), *, random_state: int | None = None) -> None:
        self.candidates = candidates
        self.random_state = random_state

    @property
    def group_data(self) -> GroupData:  # type: ignore[override]
        return most_group_data(self._own_group_data, self.candidates)

    @property
    def _trains(self) -> bool:
        return any(map(needs_fitting, self.candidates))

    def _table(self, X: Any) -> Any:
        return input_for(self.candidates, X)

    def _fit(self, rows: TrainingRows) -> None:
        if not len(self.candidates):
            raise InputError("candidates: list at least one classifier.")
        fitted, held = [fit_base(candidate, rows) for candidate in self.candidates], held_out_rows(rows)
        self.losses_ = np.array([self._loss(scores_of(model, held.X), held) for model in fitted])
        self.best_index_ = int(self.losses_.argmin())
        self.estimator_ = fitted[self.best_index_]

    def _scores(self, X: Any) -> Floats:
        return scores_of(self.estimator_, X)

    def _loss(self, scores: Floats, held: TrainingRows) -> float:
        raise NotImplementedError


class AccuracyTunedClassifier(_Tuned):
    """Fit each of `candidates`, and keep the most accurate."""

    intervention = "tune_accuracy"
    _own_group_data = "none"

    def _loss(self, scores: Floats, held: TrainingRows) -> float:
        # With a rare outcome many models are equally accurate. The Brier score breaks the tie.
        losses = ((scores > 0.5) != held.labels) + 1e-9 * (scores - held.labels) ** 2
        return float(np.average(losses, weights=held.weights))


class WorstGroupTunedClassifier(_Tuned):
    """Fit each of `candidates`, and keep the one whose worst group has the least ECCE above its noise."""

    intervention = "tune_worst_group"
    _own_group_data = "validation"

    def _loss(self, scores: Floats, held: TrainingRows) -> float:
        return largest_ecce(held.labels, scores, held.weights, group_rows(held.groups, held.weights), above_noise=True)
