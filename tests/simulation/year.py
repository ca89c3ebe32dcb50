"""A simulated year of predictions."""

import numpy as np
import pyarrow as pa
from scipy.special import expit

_RACES = {"A": 0.6, "B": 0.15, "C": 0.12, "D": 0.07, "E": 0.04, "F": 0.015, "G": 0.005}


def simulated_year(n: int) -> pa.Table:
    """A log of `n` rows in 69 groups, some of them small. Race E drifts from September on."""
    random = np.random.default_rng(0)
    second, x = np.sort(random.integers(0, 365 * 86400, n)), random.normal(-0.5, 1.4, n)
    race = random.choice(list(_RACES), n, p=list(_RACES.values()))
    columns = {
        "ts": np.datetime64("2025-01-01", "s") + second,
        "race": race,
        "sex": random.choice(["F", "M"], n),
        "age": random.choice(["18-29", "30-44", "45-59", "60+"], n),
        "score": expit(x),
        "label": random.random(n) < expit(x - 0.5 * (race == "E") * (second > 243 * 86400)),
    }
    return pa.table(columns)
