"""A simulated minority that a model misjudges, beside two groups that it serves well. The true chances are known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from fairmon.interventions import build


@dataclass(frozen=True)
class Population:
    """The minority's log-odds have their own `shift` and `slope`. A feature that is higher by `proxy` hints at it."""

    proxy: float
    shift: float = 1.0
    slope: float = 1.0
    intercept: float = 0.0
    share: float = 0.08

    def draw(self, n, seed):
        random = np.random.default_rng(seed)
        group = random.choice(3, n, p=[0.9 - self.share, 0.1, self.share])
        # The middle group looks half like the minority, so help for the one spills over to the other.
        X = pd.DataFrame({"x": random.normal(size=n), "hint": random.normal(size=n) + self.proxy * group / 2})
        truth = expit(self.intercept + np.where(group == 2, self.slope * X.x + self.shift, X.x))
        return X, random.random(n) < truth, group, truth

    def true_errors(self, method, n, seed=0, model="xgboost", **params):
        """The ECCE of everyone and then of each group, as multiples of the default tolerance."""
        X, y, group, _ = self.draw(n, seed)
        if model == "xgboost":
            params |= {"max_depth": 3, "learning_rate": 0.2}
        estimator = build(method, model=model, params=params)
        # Every method holds out the same rows, so that all start from the same plain model.
        estimator.fit(X, y, sensitive_features=group, held_out=np.arange(n) % 5 == 0)
        X, _, group, truth = self.draw(30_000, seed + 1)
        scores = estimator.predict_proba(X)[:, 1]
        order = np.argsort(scores)
        residuals = [(truth - scores)[order][chosen[order]] for chosen in (group >= 0, *(group == k for k in range(3)))]
        return np.array([np.ptp(np.append(0, r.cumsum())) / len(r) for r in residuals]) / min(0.02, truth.mean() / 10)
