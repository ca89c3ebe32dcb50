"""Multicalibration (Hebert-Johnson et al. 2018) and multiaccuracy (Kim et al. 2019), as in Hsu et al. 2023."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.model_selection import ParameterGrid, ParameterSampler
from sklearn.tree import DecisionTreeRegressor

from fairmon.errors import InputError, suggestion
from fairmon.interventions.base import TrainingRows
from fairmon.interventions.calibrators import log_odds
from fairmon.interventions.features import Design, as_table
from fairmon.interventions.wrapper import Wrapper
from fairmon.metrics.arrays import Floats, Ints

Matrix = NDArray[np.float32]
# The appendix's five families: partition, sampling, algorithm, update and stopping.
OPTIONS: dict[str, tuple[Any, ...]] = {
    "partitions": (1, 2, 5),
    "partition_by": ("width", "quantile"),
    "sampling": ("none", "split", "bootstrap"),
    "learner": ("ridge", "tree"),
    "alpha": (100.0, 1000.0),
    "max_depth": (2, 4),
    "step": (0.25, 0.5, 1.0),
    "tolerance": (1e-4, 1e-3),
    "max_iterations": (3, 8),
}
_UPDATES = {"additive": "multicalibration", "multiplicative": "multiaccuracy"}
_FIT_SHARE, _FEWEST_ROWS = 0.7, 20


@dataclass(frozen=True)
class LinearResidual:
    slopes: Floats
    intercept: float

    def __call__(self, inputs: Matrix) -> Floats:
        return np.asarray(np.einsum("ij,j->i", inputs, self.slopes) + self.intercept)


@dataclass(frozen=True)
class TreeResidual:
    children: Ints  # left and right, or -1 at a leaf
    features: Ints
    cuts: Floats
    values: Floats

    def __call__(self, inputs: Matrix) -> Floats:
        node = np.zeros(len(inputs), np.int64)
        while len(inner := np.flatnonzero(self.children[0, node] >= 0)):
            at = node[inner]
            node[inner] = self.children[(inputs[inner, self.features[at]] > self.cuts[at]).astype(int), at]
        return self.values[node]


@dataclass(frozen=True)
class ScoreUpdate:
    """Move the scores in [low, high) by `step` times their predicted residual."""

    low: float
    high: float
    step: float
    residual: LinearResidual | TreeResidual


class MulticalibratedClassifier(Wrapper):
    """Correct, again and again, the score range whose residuals the features predict best.

    An "additive" `update` is multicalibration: ranges follow the corrected scores. A "multiplicative" one is
    multiaccuracy: it scales the odds, and ranges stay as they were. `n_trials` draws from `options`, which override
    those in `OPTIONS`, run on 70% of the held-out rows. The rest pick one by Brier score, or none if none helps.
    """

    stage = "post-processing"
    _own_group_data = "none"

    def __init__(
        self,
        estimator: Any = None,
        *,
        update: str = "additive",
        options: Mapping[str, Sequence[Any]] | None = None,
        n_trials: int = 20,
        random_state: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.update = update
        self.options = options
        self.n_trials = n_trials
        self.random_state = random_state

    @property
    def intervention(self) -> str:  # type: ignore[override]
        return _UPDATES[self.update]

    def _fit(self, rows: TrainingRows) -> None:
        grid = self._grid()
        held = self._fit_base(rows)
        table = as_table(held.X)
        self.design_ = Design.learn(table)
        inputs, scores = self.design_.encode(table), super()._scores(held.X)
        random = np.random.default_rng(rows.seed)
        n_people = held.people.max() + 1
        rank = np.argsort(random.permutation(n_people))[held.people]
        fit, pick = np.split(np.argsort(rank, kind="stable"), [np.count_nonzero(rank < int(_FIT_SHARE * n_people))])
        fitting, picking = (inputs[fit], scores[fit], held.labels[fit], held.weights[fit], rank[fit]), inputs[pick]
        trials: list[tuple[dict[str, Any] | None, list[ScoreUpdate]]] = [(None, [])]
        for options in ParameterSampler(grid, min(self.n_trials, len(ParameterGrid(grid))), random_state=rows.seed):
            trials.append((options, self._run(*fitting, options, random) if len(fit) else []))

        def brier(updates: list[ScoreUpdate]) -> float:
            return float(held.weights[pick] @ (self._replay(updates, picking, scores[pick]) - held.labels[pick]) ** 2)

        self.best_options_, self.updates_ = min(trials, key=lambda trial: brier(trial[1]))

    def _scores(self, X: Any) -> Floats:
        scores = super()._scores(X)
        return self._replay(self.updates_, self.design_.encode(as_table(X)), scores) if self.updates_ else scores

    def _grid(self) -> dict[str, list[Any]]:
        if self.update not in _UPDATES:
            raise InputError(f"update: {self.update!r} is not known. {suggestion(str(self.update), _UPDATES)}")
        for name, values in (self.options or {}).items():
            if name not in OPTIONS:
                raise InputError(f"options: there is no {name!r}. {suggestion(name, OPTIONS)}")
            if isinstance(values, str) or not np.ndim(values):
                raise InputError(f"options: give a list of values for {name!r}.")
            for value in values:
                if isinstance(OPTIONS[name][0], str) and value not in OPTIONS[name]:
                    raise InputError(f"options: {name} cannot be {value!r}. {suggestion(str(value), OPTIONS[name])}")
        return {name: list(values) for name, values in {**OPTIONS, **(self.options or {})}.items()}

    def _run(
        self,
        inputs: Matrix,
        start: Floats,
        labels: Floats,
        weights: Floats,
        people: Ints,
        options: dict[str, Any],
        random: Any,
    ) -> list[ScoreUpdate]:
        scores, updates, size = start, list[ScoreUpdate](), len(start)
        for people_in_fold in np.array_split(np.arange(people.max() + 1), options["max_iterations"]):
            fold = np.flatnonzero(np.isin(people, people_in_fold))
            sample = {"none": np.arange(size), "split": fold, "bootstrap": random.integers(size, size=size)}
            index, ranked = sample[options["sampling"]], scores if self.update == "additive" else start
            cuts = np.linspace(0, 1, options["partitions"] + 1)[1:-1]
            cuts = np.quantile(ranked, cuts) if options["partition_by"] == "quantile" else cuts
            worst, update = options["tolerance"], None
            for low, high in zip([-1, *cuts], [*cuts, 2], strict=True):
                part = index[(ranked[index] >= low) & (ranked[index] < high)]
                if len(part) >= _FEWEST_ROWS:
                    residuals, within = labels[part] - scores[part], inputs[part]
                    model = _residual_model(within, residuals, weights[part], options)
                    if (agreement := np.average(model(within) * residuals, weights=weights[part])) > worst:
                        worst, update = agreement, ScoreUpdate(float(low), float(high), options["step"], model)
            if update is None:
                break
            updates.append(update)
            scores = self._applied(update, inputs, scores, start)
        return updates

    def _replay(self, updates: list[ScoreUpdate], inputs: Matrix, start: Floats) -> Floats:
        scores = start
        for update in updates:
            scores = self._applied(update, inputs, scores, start)
        return scores

    def _applied(self, update: ScoreUpdate, inputs: Matrix, scores: Floats, start: Floats) -> Floats:
        additive = self.update == "additive"
        ranked, change = scores if additive else start, update.step * update.residual(inputs)
        # At a score of one half, four times a change in log-odds is that change in probability.
        moved = (scores + change).clip(0, 1) if additive else expit(log_odds(scores) + 4 * change)
        return np.where((ranked >= update.low) & (ranked < update.high), moved, scores)


def _residual_model(
    inputs: Matrix, residuals: Floats, weights: Floats, options: dict[str, Any]
) -> LinearResidual | TreeResidual:
    if options["learner"] == "ridge":
        # By hand, since scikit-learn's checks take longer than these hundreds of small fits.
        centre, mean = (weights / weights.sum()).astype(np.float32) @ inputs, np.average(residuals, weights=weights)
        scaled = (inputs - centre) * np.sqrt(weights, dtype=np.float32)[:, None]
        gram = scaled.T @ scaled + options["alpha"] * np.eye(len(centre))
        slopes = np.linalg.solve(gram, (np.sqrt(weights) * residuals).astype(np.float32) @ scaled)
        return LinearResidual(slopes, float(mean - centre @ slopes))
    learner = DecisionTreeRegressor(max_depth=options["max_depth"], min_samples_leaf=_FEWEST_ROWS, random_state=0)
    tree = learner.fit(inputs, residuals, weights, check_input=False).tree_
    children = np.array([tree.children_left, tree.children_right])
    return TreeResidual(children, tree.feature.copy(), tree.threshold.copy(), tree.value.ravel().copy())
