"""Models that predict means: an amount, or each class's probability. Both are row x column, with one for an amount."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
import xgboost as xgb
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from fairmon.errors import InputError
from fairmon.interventions.features import Features, with_ascii_categories
from fairmon.interventions.groups import FittedGroups
from fairmon.metrics.arrays import Bools, Floats, Ints

_LEAST_PROBABILITY, _LEAST_AMOUNT, _LARGEST_MARGIN = 1e-6, 0.01, 50
# Before any row is seen, a group's level or slope is taken to be about this far from everyone's, and so on.
_EVERYONE_SPREAD, _GROUP_SPREAD, _CROSSING_SPREAD = 3.0, 0.2, 0.05
_OBJECTIVES = {"softmax": "multi:softprob", "log": "count:poisson", "identity": "reg:squarederror"}
_TREES = {"max_depth": 4, "learning_rate": 0.1, "min_child_weight": 20, "seed": 0}
# Shallow trees that split only on a gain of about three standard errors.
_LATEST_TREES, _LATEST_GAIN, _LATEST_ROUNDS = {"max_depth": 2, "learning_rate": 0.5, "max_cat_to_onehot": 10_000}, 5, 20
_MOST_ROUNDS, _PATIENCE, _HELD_OUT_SHARE = 500, 15, 0.2


@dataclass(frozen=True)
class Link:
    """How a margin becomes a mean. An amount is fitted as (amount - origin) / unit."""

    kind: Literal["softmax", "log", "identity"]
    origin: float = 0.0
    unit: float = 1.0

    @classmethod
    def of_amounts(cls, amounts: Floats) -> "Link":
        """Amounts that have all had one sign keep it."""
        if amounts.min() >= 0 or amounts.max() <= 0:
            return cls("log", unit=float(amounts.mean()) or 1.0)
        return cls("identity", float(amounts.mean()), float(amounts.std()))

    def scaled(self, values: Floats) -> Floats:
        return (values - self.origin) / self.unit

    def margins(self, scores: Floats) -> Floats:
        scaled = self.scaled(scores)
        if self.kind == "softmax":
            return np.asarray(log_softmax(np.log(scaled.clip(_LEAST_PROBABILITY)), axis=1))
        if self.kind == "log":
            # A score of the wrong sign is bent to just above zero, and keeps its rank.
            return np.asarray(np.log(_LEAST_AMOUNT) + np.arcsinh(scaled / (2 * _LEAST_AMOUNT)))
        return scaled

    def scaled_means(self, margins: Floats) -> Floats:
        if self.kind == "softmax":
            return np.asarray(softmax(margins, axis=1))
        return np.exp(margins.clip(max=_LARGEST_MARGIN)) if self.kind == "log" else margins

    def means(self, margins: Floats) -> Floats:
        return self.origin + self.unit * self.scaled_means(margins)

    def losses(self, margins: Floats, scaled: Floats) -> Floats:
        """Their slope is the mean less the outcome, so the best fit is a mean whatever the outcomes' shape."""
        if self.kind == "softmax":
            return np.asarray(-scaled * log_softmax(margins, axis=1))
        return (self.scaled_means(margins) if self.kind == "log" else margins**2 / 2) - scaled * margins

    def dispersion(self, margins: Floats, scaled: Floats) -> float:
        """How many times noisier the outcomes are than the loss assumes."""
        if self.kind == "softmax":
            return 1.0
        means = self.scaled_means(margins)
        return max(float(np.mean((scaled - means) ** 2) / (means.mean() if self.kind == "log" else 1)), 1e-6)


@dataclass(frozen=True)
class Recalibration:
    """A new level and slope for each column of scores, on the link's scale. Each group may add its own.

    A group that the fit did not see gets everyone's, and a small one stays near them.
    """

    link: Link
    centres: Floats
    groups_: FittedGroups | None
    effects: Floats  # (level, slope) x (everyone, each attribute's values, each crossing) x column

    @classmethod
    def fit(cls, link: Link, X: Any, outcomes: Floats, weights: Floats, groups: Any = None) -> "Recalibration":
        """`outcomes` are amounts, or a 1 in the column of the true class."""
        margins, scaled = link.margins(_as_scores(X, link)), link.scaled(outcomes)
        fitted_groups = None if groups is None else FittedGroups.learn(groups)
        members, spreads = _memberships(fitted_groups, groups, len(margins))
        centres = margins.mean(axis=0)
        w = (weights * weights.sum() / (weights @ weights) / link.dispersion(margins, scaled))[:, None]
        precision, centred = spreads[:, None] ** -2.0, margins - centres
        # Steps in units of each effect's standard error make the search quick.
        step = (members.T @ w + precision) ** -0.5 * np.ones((2, 1, margins.shape[1]))

        def loss(flat: Floats) -> tuple[float, Floats]:
            effects = flat.reshape(step.shape) * step
            moved = margins + members @ effects[0] + members @ effects[1] * centred
            errors = w * (link.scaled_means(moved) - scaled)
            slopes = np.stack([members.T @ errors, members.T @ (errors * centred)]) + precision * effects
            total = np.sum(w * link.losses(moved, scaled)) + np.sum(precision * effects**2) / 2
            return float(total), (slopes * step).ravel()

        best = minimize(loss, np.zeros(step.size), jac=True, method="L-BFGS-B", options={"maxiter": 300, "ftol": 1e-12})
        return cls(link, centres, fitted_groups, best.x.reshape(step.shape) * step)

    def means(self, X: Any, sensitive_features: Any = None) -> Floats:
        margins = self.link.margins(_as_scores(X, self.link))
        members, _ = _memberships(self.groups_, sensitive_features, len(margins))
        level, slope = (members @ effects for effects in self.effects)
        return self.link.means(margins + level + slope * (margins - self.centres))


@dataclass(frozen=True)
class Refit:
    """Plain XGBoost. Its last trees are fitted on the latest rows alone, so that it predicts today's outcomes."""

    link: Link
    features: Features
    booster: xgb.Booster

    @classmethod
    def fit(
        cls, link: Link, X: Any, outcomes: Floats, weights: Floats, person: Ints, latest: Bools, params: dict[str, Any]
    ) -> "Refit":
        features, scaled, n_columns = Features.learn(X), link.scaled(outcomes), outcomes.shape[1]
        table, labels = _table(features, X), scaled.argmax(axis=1) if link.kind == "softmax" else scaled[:, 0]

        def matrix(among: Bools) -> xgb.DMatrix:
            w = weights[among] / weights[among].mean()
            return xgb.DMatrix(table[among], labels[among], weight=w, enable_categorical=True)

        settings = _TREES | params | {"objective": _OBJECTIVES[link.kind]}
        settings |= {"num_class": n_columns} if link.kind == "softmax" else {}
        if isinstance(signs := settings.get("monotone_constraints"), dict):
            signs = [signs.get(name, 0) for name in features.categories]
        if isinstance(signs, list | tuple):
            settings["monotone_constraints"] = tuple(int(sign * np.sign(link.unit)) for sign in signs)
        rounds = settings.pop("n_estimators", None)
        if rounds is None:
            held_out = np.random.default_rng(0).permutation(person.max() + 1)[person] <= _HELD_OUT_SHARE * person.max()
            watched: dict[str, Any] = {"evals": [(matrix(held_out), "held_out")], "early_stopping_rounds": _PATIENCE}
            trial = xgb.train(settings, matrix(~held_out), _MOST_ROUNDS, verbose_eval=False, **watched)
            rounds = trial.best_iteration + 1
        booster, recent = xgb.train(settings, matrix(np.ones(len(table), bool)), rounds), matrix(latest)
        margins = booster.predict(recent, output_margin=True).astype(np.float64).reshape(-1, n_columns)
        settings |= _LATEST_TREES | {"gamma": _LATEST_GAIN * link.dispersion(margins, scaled[latest])}
        return cls(link, features, xgb.train(settings, recent, _LATEST_ROUNDS, xgb_model=booster))

    def means(self, X: Any) -> Floats:
        margins = self.booster.inplace_predict(table := _table(self.features, X), predict_type="margin")
        return self.link.means(np.asarray(margins, np.float64).reshape(len(table), -1))


def _table(features: Features, X: Any) -> pd.DataFrame:
    """XGBoost refuses some names of columns."""
    table = with_ascii_categories(features.encode(X))
    return table.set_axis([f"f{k}" for k in range(table.shape[1])], axis=1)


def _as_scores(X: Any, link: Link) -> Floats:
    scores = np.asarray(pd.DataFrame(X).apply(pd.to_numeric, errors="coerce").to_numpy(np.float64, na_value=np.nan))
    if not np.isfinite(scores).all():
        raise InputError("A recalibration needs a finite number for every score.")
    if link.kind == "softmax" and ((scores < 0) | (scores > 1)).any():
        raise InputError("A recalibration of classes needs probabilities, from 0 to 1.")
    return scores


def _memberships(fitted: FittedGroups | None, groups: Any, n_rows: int) -> tuple[sparse.csr_array, Floats]:
    """Row x group, with a 1 for each group of a row, and the spread that each group's effects are taken to have."""
    parts = [(np.zeros(n_rows, np.int64), 1, _EVERYONE_SPREAD)]
    if fitted:
        known = zip(fitted.by_attribute(groups), fitted.values.values(), strict=True)
        parts += [(codes, len(values), _GROUP_SPREAD) for codes, values in known]
    if fitted and len(fitted.values) > 1:
        parts.append((fitted.crossed(groups), len(fitted.cells), _CROSSING_SPREAD))
    blocks = [
        sparse.csr_array((1.0 * (codes >= 0), (np.arange(n_rows), codes.clip(0))), shape=(n_rows, size))
        for codes, size, _ in parts
    ]
    return sparse.hstack(blocks, format="csr"), np.concatenate([np.full(size, spread) for _, size, spread in parts])
