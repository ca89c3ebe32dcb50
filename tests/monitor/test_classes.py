import numpy as np
import pandas as pd
from scipy.special import softmax

from tests.support import Project

CLASSES = ["low", "mid", "high"]
SCORES = {name: f"p_{name}" for name in CLASSES}


def triage_log(n=3000, *, day=0, days=1, moved=0.0):
    """Simulated, and calibrated except that race C's outcomes move this share of low's probability to high."""
    random = np.random.default_rng([5, day])
    scores, race = softmax(random.normal(size=(n, 3)), axis=1), random.choice(["A", "B", "C"], n, p=[0.4, 0.3, 0.3])
    truth = scores + (moved * (race == "C") * scores[:, 0])[:, None] * [-1, 0, 1]
    label = np.array(CLASSES)[(random.random((n, 1)) > truth.cumsum(axis=1)[:, :2]).sum(axis=1)]
    ts = pd.Timestamp("2025-01-06") + pd.to_timedelta(day * 86400 + random.integers(0, days * 86400, n), unit="s")
    log = pd.DataFrame({"id": day * 10**6 + np.arange(n), "ts": ts, "race": race, "label": label})
    return log.assign(**dict(zip(SCORES.values(), scores.T, strict=True)))


def triage_project(folder, **keys):
    return Project(folder, **{"score": None, "favorable": None, "class_scores": SCORES, "class_order": CLASSES} | keys)
