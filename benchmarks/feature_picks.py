"""Does QPD pick the feature to add? Run: python -m benchmarks.feature_picks DATA_FOLDER [TRIALS]

Each trial withholds some features from a model, asks for one back, and refits. Calibration is measured on rows that
neither the models nor the recommendation saw.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss
from xgboost import XGBClassifier

from fairmon import explain
from fairmon.metrics import ecce

DATASETS = ("acs_income", "acs_public_coverage", "acs_mobility", "acs_employment_ma_scored", "hmda_2017")
NOT_FEATURES = ("race", "sex", "ethnicity", "label", "source_row", "score", "prediction", "year")
UNKNOWN = ("Not provided", "Not applicable")
ROWS, WITHHELD, FEWEST_ROWS = 150_000, 6, 500
CHOICES = ("none", "top pick", "random", "most predictive", "all")


def trial(data: pd.DataFrame, seed: int) -> dict[str, float]:
    random = np.random.default_rng(seed)
    rows = data.sample(min(ROWS, len(data)), random_state=seed)
    features = [name for name in rows if name not in NOT_FEATURES]
    withheld = random.choice(features, WITHHELD, replace=False).tolist()
    kept = [name for name in features if name not in withheld]
    part = random.choice(3, len(rows), p=[0.34, 0.33, 0.33])
    train, asked, test = (rows[part == k] for k in range(3))

    def fitted(added: list[str]) -> tuple[pd.Series, pd.Series]:
        model = XGBClassifier(n_estimators=60, max_depth=4, learning_rate=0.25, enable_categorical=True)
        model.fit(train[kept + added], train["label"])
        on_asked, on_test = (pd.Series(model.predict_proba(p[kept + added])[:, 1], p.index) for p in (asked, test))
        return on_asked, on_test

    def by_group(some: pd.DataFrame, scores: pd.Series) -> pd.Series:
        groups = some[~some["race"].isin(UNKNOWN)].groupby("race", observed=True)
        return pd.Series({race: ecce(g["label"], scores[g.index]) for race, g in groups if len(g) >= FEWEST_ROWS})

    base, singles = fitted([]), {name: fitted([name]) for name in withheld}
    worst = by_group(asked, base[0]).idxmax()
    options = {"score": "score", "label": "label", "groups": "race", "focus": {"race": worst}}
    found = explain.qpd(asked.assign(score=base[0]), features=kept, candidates=withheld, **options)
    ranking = found["attributions"].set_index("feature")["explained"][withheld]

    def error(scores: tuple[pd.Series, pd.Series]) -> float:
        own = test["race"] == worst
        return ecce(test["label"][own], scores[1][own])

    errors = {name: error(scores) for name, scores in singles.items()}
    predictive = min(singles, key=lambda name: log_loss(asked["label"], singles[name][0]))
    figures = (
        error(base),
        errors[ranking.idxmax()],
        np.mean([*errors.values()]),
        errors[predictive],
        error(fitted(withheld)),
    )
    return dict(zip(CHOICES, figures, strict=True)) | {"recommended": found.figures["recommended"] is not None}


def line(name: str, trials: pd.DataFrame) -> str:
    means = " | ".join(f"{trials[choice].mean():.4f}" for choice in CHOICES)
    return f"| {name} | {len(trials)} | {means} |"


if __name__ == "__main__":
    print(f"| Data | Trials | {' | '.join(CHOICES)} |\n|{'---|' * (len(CHOICES) + 2)}")
    results = []
    for dataset in DATASETS:
        table = pd.read_parquet(Path(sys.argv[1]) / f"{dataset}.parquet")
        table = table.astype(dict.fromkeys(table.select_dtypes(exclude=["number", "bool"]), "category"))
        results.append(pd.DataFrame([trial(table, seed) for seed in range(int(sys.argv[2]) if sys.argv[2:] else 8)]))
        print(line(dataset, results[-1]), flush=True)
    everything = pd.concat(results)
    advised = everything["recommended"]
    print(line("all trials", everything), line("a feature was recommended", everything[advised]), sep="\n")
    print(line("none was", everything[~advised]))
    for other in ("random", "most predictive"):
        lead = everything[other] - everything["top pick"]
        print(f"The top pick beats {other} by {lead.mean():.4f} (standard error {lead.sem():.4f}).")
