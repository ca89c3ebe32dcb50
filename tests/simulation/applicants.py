"""Simulated rows whose cause is known, or that have none."""

import numpy as np
import pandas as pd
from scipy.special import expit

FEATURES = ["income", "debt", "region", "channel", "noise"]
OPTIONS = {"score": "score", "label": "label", "groups": ["race"], "features": FEATURES}


def applicants(n, seed=0, *, intercept=0.0, repeats=1):
    """Calibrated scores, the same for both races. With `repeats`, each person has that many identical rows."""
    random, people = np.random.default_rng(seed), n // repeats
    rows = pd.DataFrame(
        {
            "person": np.arange(people),
            "ts": pd.Timestamp("2026-01-01") + pd.to_timedelta(np.arange(people) * 60 // people, unit="D"),
            "race": random.choice(["A", "B"], people, p=[0.7, 0.3]),
            "income": random.normal(50, 15, people).round(1),
            "debt": random.beta(2, 4, people).round(3),
            "region": random.choice(["north", "south", "east", "west", "islands"], people),
            "channel": random.choice(["web", "branch", "broker"], people),
            "noise": np.where(random.random(people) < 0.1, np.nan, random.normal(size=people)),
            "luck": random.random(people),
            "weight": random.lognormal(0, 1, people),
        }
    )
    return scored(rows.loc[rows.index.repeat(repeats)].reset_index(drop=True), intercept=intercept)


def scored(rows, *, missed=0.0, intercept=0.0):
    """`missed` moves the outcome's log-odds, and not the score's."""
    log_odds = intercept + (rows["income"] - 50) / 15 - 3 * (rows["debt"] - 1 / 3)
    return rows.assign(score=expit(log_odds), label=(rows["luck"] < expit(log_odds + missed)).astype(int))


def with_amounts(rows, seed=0, *, sigma=1.0, zeros=0.0, score=1.0, label=1.0, noise=1.0):
    """Right predictions of a skewed amount, until `score`, `label` or `noise` multiplies that part of some rows."""
    random, people = np.random.default_rng([seed, 1]), rows["person"].max() + 1
    expected = 20_000 * np.exp((rows["income"] - 50) / 30 - rows["debt"])
    factor = random.lognormal(-(sigma**2) / 2, sigma, people) * (random.random(people) >= zeros) / (1 - zeros)
    return rows.assign(score=score * expected, label=label * expected * (1 + noise * (factor[rows["person"]] - 1)))
