"""XGBoost as a base model, with the paper's losses."""

import json
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import xgboost as xgb
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit, logit, softmax

from fairmon.errors import InputError, suggestion
from fairmon.interventions.base import Intervention, TrainingRows
from fairmon.interventions.ceilings import NO_LIMIT, share_of_robust_model, tolerance_for
from fairmon.interventions.external import as_model_file, up_to_best_round
from fairmon.interventions.features import Features, with_ascii_categories
from fairmon.metrics.arrays import Floats, divide
from fairmon.metrics.groups import FEWEST_PEOPLE

LOSSES = ("log", "brier", "focal", "mmce")
# The slope of a row's loss in its log-odds, given the scores. Every loss is stepped with log loss's curvature.
Slope = Callable[[Floats], Floats]
_PATIENCE = 20
_ALIASES = {"eta": "learning_rate", "random_state": "seed", "n_jobs": "nthread"}


class TreeModel(Intervention):
    """`n_estimators` is an upper bound, since boosting stops on held-out rows. `xgb_params` go to XGBoost."""

    stage = "in-processing"
    n_estimators: int
    max_depth: int
    learning_rate: float
    xgb_params: dict[str, Any] | None
    booster_: xgb.Booster

    def _fit(self, rows: TrainingRows) -> None:
        self._fit_trees(rows)
        if sparse.issparse(rows.X):
            self.booster_ = _with_gaps_as_zeros(self.booster_)

    def _fit_trees(self, rows: TrainingRows) -> None:
        raise NotImplementedError

    def _scores(self, X: Any) -> NDArray[np.floating[Any]]:
        return np.asarray(self.booster_.inplace_predict(self._encoded(X)))

    def _margins(self, features: pd.DataFrame) -> Floats:
        return np.asarray(self.booster_.inplace_predict(features, predict_type="margin"), np.float64)

    def _encoded(self, X: Any) -> pd.DataFrame:
        return with_ascii_categories(self.features_.encode(X)).rename(columns=_for_xgboost)

    def _params(self, seed: int) -> dict[str, Any]:
        given = {_ALIASES.get(name, name): value for name, value in (self.xgb_params or {}).items()}
        known = {*xgb.XGBClassifier().get_xgb_params(), "seed", "nthread", "lambda", "alpha", "max_cached_hist_node"}
        if unknown := [name for name in given if name not in known]:
            advice = suggestion(unknown[0], known, "See the list in XGBoost's documentation.")
            raise InputError(f"XGBoost has no parameter {unknown[0]!r}. {advice}")
        if given.get("objective", "binary:logistic") != "binary:logistic" or given.get("booster", "gbtree") != "gbtree":
            raise InputError("XGBoost's objective must be 'binary:logistic', and its booster 'gbtree'.")
        if isinstance(signs := given.get("monotone_constraints"), dict):
            given["monotone_constraints"] = self._monotone(signs)
        elif isinstance(signs, list):
            given["monotone_constraints"] = tuple(signs)
        defaults = {"max_depth": self.max_depth, "learning_rate": self.learning_rate, "min_child_weight": 5}
        return {"objective": "binary:logistic", **defaults, "seed": seed, **given}

    def _monotone(self, signs: dict[str, int]) -> tuple[int, ...]:
        columns = self.features_.categories
        for name, sign in signs.items():
            if name not in columns:
                raise InputError(f"monotone_constraints: {name!r} is not a feature. {suggestion(name, columns)}")
            if sign not in (-1, 0, 1) or (sign and columns[name] is not None):
                raise InputError(f"monotone_constraints: {name!r} must be a column of numbers, set to 1, 0 or -1.")
        return tuple(signs.get(name, 0) for name in columns)

    def _boost(self, rows: TrainingRows, slope: Slope | None = None) -> pd.DataFrame:
        """Fit `booster_` on the rows that are not held out. Returns all rows, encoded."""
        self.features_ = Features.learn(rows.X)
        params, features = self._params(rows.seed), self._encoded(rows.X)
        if sparse.issparse(rows.X):
            features = features.fillna(0)
        self.booster_ = self._trained(features, rows, params, self.n_estimators, slope)
        return features

    @staticmethod
    def _trained(
        features: pd.DataFrame,
        rows: TrainingRows,
        params: dict[str, Any],
        most_rounds: int,
        slope: Slope | None = None,
        patience: int = _PATIENCE,
    ) -> xgb.Booster:
        weights = rows.weights[~rows.held_out]

        def matrix(mask: Any, reference: xgb.DMatrix | None = None) -> xgb.DMatrix:
            data = {"data": features[mask], "label": rows.labels[mask], "weight": rows.weights[mask]}
            return xgb.QuantileDMatrix(**data, ref=reference, enable_categorical=True, max_bin=params.get("max_bin"))

        def objective(margins: NDArray[Any], _: xgb.DMatrix) -> tuple[Floats, Floats]:
            assert slope
            scores = expit(margins.astype(np.float64)).clip(1e-9, 1 - 1e-9)
            return weights * slope(scores), weights * scores * (1 - scores)

        training = matrix(~rows.held_out)
        start = {"base_score": float(np.average(rows.labels[~rows.held_out], weights=weights))}
        try:
            booster = xgb.train(
                start | params,
                training,
                most_rounds,
                obj=objective if slope else None,
                evals=[(matrix(rows.held_out, training), "held_out")],
                early_stopping_rounds=patience,
                verbose_eval=False,
            )
        except xgb.core.XGBoostError as error:
            raise InputError(f"XGBoost refused the fit: {str(error).splitlines()[0].rpartition(': ')[2]}") from error
        booster = up_to_best_round(booster)
        # Left in place, this mark would make XGBoost's own classifier ignore any rounds that follow.
        booster.set_attr(best_iteration=None, best_score=None)
        return booster


class PlainXGBClassifier(TreeModel):
    """XGBoost with no group data. `loss` is "log", "brier", "focal" or "mmce"."""

    group_data = "none"

    def __init__(
        self,
        *,
        loss: str = "log",
        n_estimators: int = 500,
        max_depth: int = 6,
        learning_rate: float = 0.1,
        xgb_params: dict[str, Any] | None = None,
        random_state: int | None = None,
    ) -> None:
        self.loss = loss
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.learning_rate = learning_rate
        self.xgb_params = xgb_params
        self.random_state = random_state

    @property
    def intervention(self) -> str:  # type: ignore[override]
        return f"{self.loss}_loss"

    def _fit_trees(self, rows: TrainingRows) -> None:
        check_loss(self.loss)
        y, w = rows.labels[~rows.held_out], rows.weights[~rows.held_out]
        slopes: dict[str, Slope] = {
            "brier": lambda s: _brier_slope(s, y),
            "focal": lambda s: _focal_slope(s, y),
            "mmce": lambda s: s - y - 8 * s * (1 - s) * _smoothed_residual(s, w * (y - s)) / w.sum(),
        }
        self._boost(rows, slopes.get(self.loss))


class BrierHeuristicXGBClassifier(TreeModel):
    """Hsu et al. 2023: log loss plus `strength` times a Brier loss that leans to the groups where it is highest.

    Each round multiplies a group's emphasis by exp(`group_step` x its Brier score over everyone's). The result is
    blended with plain XGBoost as far as needed to take no calibrated population past `tolerance`. That is by default
    the tolerance of fairmon's calibration check. `math.inf` lifts it, and gives the paper's method.
    """

    group_data = "training"
    intervention = "brier_heuristic"

    def __init__(
        self,
        *,
        strength: float = 1.0,
        group_step: float = 0.05,
        tolerance: float | None = None,
        n_estimators: int = 500,
        max_depth: int = 6,
        learning_rate: float = 0.1,
        xgb_params: dict[str, Any] | None = None,
        random_state: int | None = None,
    ) -> None:
        self.strength = strength
        self.group_step = group_step
        self.tolerance = tolerance
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.learning_rate = learning_rate
        self.xgb_params = xgb_params
        self.random_state = random_state

    def _fit_trees(self, rows: TrainingRows) -> None:
        y, w, group = rows.labels[~rows.held_out], rows.weights[~rows.held_out], rows.groups[-1][~rows.held_out]
        mass = np.bincount(group, w)
        # A tiny group would otherwise give each of its rows the weight of thousands.
        emphasis = np.where(mass >= min(FEWEST_PEOPLE, mass.max()), 0.0, -np.inf)

        def slope(scores: Floats) -> Floats:
            errors = w * (y - scores) ** 2
            emphasis[:] += self.group_step * np.nan_to_num(divide(np.bincount(group, errors), mass)) / errors.mean()
            lean = self.strength * np.minimum(softmax(emphasis) * mass.sum() / mass.clip(1e-12), 20)[group]
            # Scaled so that the mean step stays that of log loss.
            return np.asarray((scores - y + lean * _brier_slope(scores, y)) / (1 + np.average(lean, weights=w)))

        tolerance, features = tolerance_for(rows, self.tolerance), self._boost(rows, slope)
        if tolerance < NO_LIMIT:
            robust, robust_margins = self.booster_, self._margins(features)
            self._boost(rows)
            share = share_of_robust_model(rows, self._margins(features), robust_margins, tolerance)
            self.booster_ = blended(self.booster_, robust, share)


def blended(booster: xgb.Booster, other: xgb.Booster, share: float) -> xgb.Booster:
    """One model, in whose log-odds the other has this share."""
    return rescaled(booster, 1 - share, share * _first_margin(other), other, share)


def rescaled(
    booster: xgb.Booster, scale: float, shift: float, added: xgb.Booster | None = None, weights: Floats | float = 1
) -> xgb.Booster:
    """One model, whose log-odds are `shift` + `scale` x the booster's + each added tree times its weight.

    XGBoost has no call that scales or joins trees, so this edits its JSON.
    """
    document = json.loads(booster.save_raw("json"))
    model = document["learner"]["gradient_booster"]["model"]
    trees, factors = model["trees"], [scale] * len(model["trees"])
    if added is not None:
        more = json.loads(added.save_raw("json"))["learner"]["gradient_booster"]["model"]
        model["iteration_indptr"] += [len(trees) + end for end in more["iteration_indptr"][1:]]
        trees += more["trees"]
        factors += np.broadcast_to(weights, len(more["trees"])).tolist()
    for number, (tree, factor) in enumerate(zip(trees, factors, strict=True)):
        # The first tree takes the shift. A leaf keeps its value where an inner node keeps its cut.
        offset = (scale - 1) * _first_margin(booster) + shift if number == 0 else 0.0
        nodes = zip(tree["left_children"], tree["split_conditions"], strict=True)
        tree["split_conditions"] = [float(factor * value + offset) if child < 0 else value for child, value in nodes]
        tree["id"] = number
    model["tree_info"], model["gbtree_model_param"]["num_trees"] = [0] * len(trees), str(len(trees))
    return xgb.Booster(model_file=as_model_file(document))


def _first_margin(booster: xgb.Booster) -> float:
    """The log-odds before any tree."""
    return float(
        logit(json.loads(json.loads(booster.save_config())["learner"]["learner_model_param"]["base_score"])[0])
    )


def check_loss(loss: str) -> None:
    if loss not in LOSSES:
        raise InputError(f"loss: {loss!r} is not known. {suggestion(str(loss), LOSSES)}")


def _brier_slope(scores: Floats, labels: Floats) -> Floats:
    return 4 * (scores - labels) * scores * (1 - scores)


def _focal_slope(scores: Floats, labels: Floats) -> Floats:
    """Of -(1 - p) log(p), with p the probability given to the true label."""
    p = np.where(labels == 1, scores, 1 - scores)
    return np.asarray((2 * labels - 1) * (1 - p) * (p * np.log(p) - (1 - p)))


def _smoothed_residual(scores: Floats, residuals: Floats) -> Floats:
    """The sum of residuals under the Laplace kernel at each score: what squared MMCE pulls a score by."""
    order = np.argsort(scores)
    rising, ordered, found = np.exp(scores[order]), residuals[order], np.empty(len(scores))
    found[order] = (ordered * rising).cumsum() / rising + (ordered / rising)[::-1].cumsum()[::-1] * rising - ordered
    return found


def _with_gaps_as_zeros(booster: xgb.Booster) -> xgb.Booster:
    """Plain XGBoost takes the zeros of sparse rows as missing. It gives our scores if both go the same way."""
    document = json.loads(booster.save_raw("json"))
    for tree in document["learner"]["gradient_booster"]["model"]["trees"]:
        tree["default_left"] = [int(cut > 0) for cut in tree["split_conditions"]]
    return xgb.Booster(model_file=as_model_file(document))


def _for_xgboost(name: str) -> str:
    """XGBoost refuses [, ] and < in names."""
    return re.sub(r"[\[\]<]", lambda char: f"%{ord(char[0]):02X}", name)
