"""One split of the rows, and every method fitted on it for one base model."""

from functools import cached_property
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from fairmon.config.methods import METHODS
from fairmon.interventions.base import Intervention
from fairmon.interventions.recipes import GRIDS, build, grid_of, set_tolerance
from fairmon.metrics.arrays import Floats, Ints
from fairmon.study.rows import StudyRows

BASELINE = "tune_accuracy"


def split(rows: StudyRows, seed: int, trial: int) -> tuple[Ints, Ints, Ints]:
    """Training, validation and test rows: 60%, 20% and 20% of the people."""
    size = rows.people.max() + 1
    place = np.random.default_rng([seed, trial]).permutation(size)[rows.people] / size
    part = np.digitize(place, [0.6, 0.8])
    return np.flatnonzero(part == 0), np.flatnonzero(part == 1), np.flatnonzero(part == 2)


class TrialFits:
    """The grid is fitted once. Post-processors wrap its most accurate model, and other methods take its settings."""

    def __init__(self, rows: StudyRows, model: str, seed: int, trial: int, tolerance: float | None) -> None:
        self.model, self.seed, self.tolerance = model, seed + trial, tolerance
        training, validation, test = split(rows, seed, trial)
        known = np.concatenate([training, validation])
        self.X, self.labels = rows.features.iloc[known], rows.labels[known]
        self.arguments = {
            "sensitive_features": rows.groups.iloc[known],
            "sample_weight": rows.weights[known],
            "person": rows.people[known],
            "held_out": np.arange(len(known)) >= len(training),
        }
        self.test_X, self.test_groups = rows.features.iloc[test], rows.groups.iloc[test]
        self.fitted: dict[str, Intervention] = {}

    def scores(self, name: str) -> Floats:
        groups = {"sensitive_features": self.test_groups} if METHODS[name].group_data == "inference" else {}
        return self._method(name).predict_proba(self.test_X, **groups)[:, 1]

    def _method(self, name: str) -> Intervention:
        if name not in self.fitted:
            self.fitted[name] = self._fit(self._unfitted(name))
        return self.fitted[name]

    def _unfitted(self, name: str) -> Any:
        estimator = build(name, model=self.model, random_state=self.seed)
        if name.startswith("tune_"):
            return estimator.set_params(candidates=self._grid)
        if name == "group_dro_mlp_temperature":
            return estimator.set_params(estimator=FrozenEstimator(self._method("group_dro_mlp")))
        best = self._method(BASELINE).best_index_
        if METHODS[name].stage == "post-processing":
            return estimator.set_params(estimator=self._grid[best])
        return build(name, model=self.model, params=GRIDS[self.model][best], random_state=self.seed)

    @cached_property
    def _grid(self) -> list[Any]:
        points = grid_of(self.model, {"random_state": self.seed})
        return [FrozenEstimator(self._fit(point)) for point in points]

    def _fit(self, estimator: Intervention) -> Intervention:
        set_tolerance(estimator, self.tolerance)
        return estimator.fit(self.X, self.labels, **self.arguments)
