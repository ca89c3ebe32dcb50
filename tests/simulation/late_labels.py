"""A simulated log whose labels come late, and whose scores mean something else in one group."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
from scipy.special import expit

START = datetime(2025, 1, 6)


def day(number):
    return START + timedelta(days=number)


def late_labels(per_day, n_days, *, seed=0, offset=-0.8, wobble=0.0, ageing=0.0, base=0.0):
    """Race C's log odds are `offset` from its scores'. Everyone's wobble from day to day, and move by `ageing` a day.

    `chance` is the true one. Scores rise over time, so that error rates change while calibration does not.
    """
    random, n = np.random.default_rng(seed), per_day * n_days
    days = np.arange(n) // per_day
    race = random.choice(["A", "B", "C"], n, p=[0.6, 0.25, 0.15])
    x = random.normal(base + 0.8 * days / n_days - 0.4 - 0.3 * (race == "B"), 1.3)
    chance = expit(x + offset * (race == "C") + random.normal(0, wobble, n_days)[days] + ageing * days)
    columns = {"id": np.arange(n), "ts": START + pd.to_timedelta(days * 24 + 12, unit="h"), "day": days, "race": race}
    columns |= {"sex": random.choice(["F", "M"], n), "x": x, "score": expit(x), "chance": chance}
    return pd.DataFrame(columns | {"label": (random.random(n) < chance).astype(int)})
