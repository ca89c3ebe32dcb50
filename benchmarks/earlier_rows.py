"""What to do with the rows from before a drift: keep, drop or tilt them. All data is simulated.

Run: python -m benchmarks.earlier_rows
"""

from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from xgboost import XGBClassifier

from fairmon.interventions import GroupRobustXGBClassifier
from fairmon.registry.retraining.weights import training_weights
from tests.simulation.candidates import sample_of

EARLIER_ROWS, TEST_ROWS, SEEDS = 30_000, 30_000, 3
FEATURES = [*(f"x{k}" for k in range(10)), "segment"]
ONSET = pd.Timestamp("2025-06-01")


def simulate(n: int, drift: str | None, random: np.random.Generator) -> pd.DataFrame:
    x, in_group = random.normal(size=(n, 10)), random.random(n) < 0.12
    segment = random.random(n) < np.where(in_group, 0.8, 0.02)
    log_odds = x[:, :6] @ [0.9, -0.7, 0.5, 0.4, 0.3, 0.3] + 0.6 * x[:, 0] * x[:, 1] + 0.7 * np.sin(2 * x[:, 6])
    chance = expit(log_odds - {None: 0, "one group": 0.9 * segment, "everyone": 0.45 + 0.55 * x[:, 0]}[drift])
    rows = pd.DataFrame(np.column_stack([x, segment]), columns=FEATURES)
    times = ONSET + pd.to_timedelta(np.arange(n) - (0 if drift else n), unit="s")
    return rows.assign(ts=times, group=in_group, chance=chance, label=1 * (random.random(n) < chance))


def true_ecce(rows: pd.DataFrame, scores: np.ndarray) -> float:
    """Against the true chances, so that it holds no noise from the test labels."""
    return float(np.ptp(np.append(0, np.cumsum((rows["chance"].to_numpy() - scores)[np.argsort(scores)]))) / len(rows))


def compare(drift: str, n_since: int, seed: int) -> list[tuple[str, float, float]]:
    random = np.random.default_rng(seed)
    first, test = simulate(40_000, None, random), simulate(TEST_ROWS, drift, random)
    serving = XGBClassifier(n_estimators=150, max_depth=4, learning_rate=0.1).fit(first[FEATURES], first["label"])
    rows = pd.concat([simulate(EARLIER_ROWS, None, random), simulate(n_since, drift, random)], ignore_index=True)
    rows["score"] = serving.predict_proba(rows[FEATURES])[:, 1]
    tilted = training_weights(sample_of(rows, []), ONSET, rows[[*FEATURES, "group"]])
    scores = {"serving model": serving.predict_proba(test[FEATURES])[:, 1]}
    for name, weights in (("kept", np.ones(len(rows))), ("dropped", 1.0 * (rows["ts"] >= ONSET)), ("tilted", tilted)):
        used = rows[weights > 0]
        model = GroupRobustXGBClassifier(random_state=0)
        model.fit(used[FEATURES], used["label"], sensitive_features=used["group"], sample_weight=weights[weights > 0])
        scores[name] = model.predict_proba(test[FEATURES])[:, 1]
    sides = (test["group"].to_numpy(), ~test["group"].to_numpy())
    return [
        (name, max(true_ecce(test[side], s[side]) for side in sides), roc_auc_score(test["label"], s))
        for name, s in scores.items()
    ]


if __name__ == "__main__":
    cases = product(("one group", "everyone"), (2000, 10_000), range(SEEDS))
    found = [(drift, n, *row) for drift, n, seed in cases for row in compare(drift, n, seed)]
    table = pd.DataFrame(found, columns=["drift", "rows since", "earlier rows", "worst ECCE", "AUC"])
    print(table.groupby(["drift", "rows since", "earlier rows"], sort=False).mean().round(3))
