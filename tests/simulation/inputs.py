"""A simulated log with 30 kept features of many kinds, in which nothing breaks unless a fault is put in."""

import numpy as np
import pandas as pd
from scipy.special import expit

START = pd.Timestamp("2021-01-04")
GROUPS = {
    "sex": {"F": 0.5, "M": 0.5},
    "race": {"A": 0.4, "B": 0.2, "C": 0.15, "D": 0.1, "E": 0.1, "F": 0.05},
    "age": {"18-29": 0.25, "30-39": 0.25, "40-49": 0.2, "50-59": 0.2, "60+": 0.1},
}
_N_LATENT, _N_REGULARS = 24, 20_000
_WORDS = np.array([f"code {k}" for k in range(400)], object)


def _features(z, day, serial, weekend):
    """`z` is feature x row, and about standard normal."""
    n, share = z.shape[1], expit(1.7 * z)
    found = {f"amount_{k}": np.exp(8 + (0.3 + 0.3 * k) * z[k]).round(2) for k in range(4)}
    found |= {f"index_{k}": z[4 + k].round(4) for k in range(3)}
    found |= {f"PAY_{k}": np.clip(np.round(1.3 * z[7 + k]), -2, 8) for k in range(3)}
    found |= {f"flag_{k}": (z[10 + k] > cut).astype(float) for k, cut in enumerate((0, 1, 2.5))}
    found |= {f"category_{k}": _WORDS[(size * share[13 + k] ** 3).astype(int)] for k, size in enumerate((3, 12, 399))}
    return found | {
        "bureau_score": np.clip(np.round(680 + 60 * z[16]), 300, 850),
        "years": np.round(18 + 60 * share[17] ** 1.5),
        "balance": np.where(z[18] < 0.3, 0, np.exp(6 + 2 * z[18]).round()),
        "utilisation": share[19].round(3),
        "income": np.where(z[21] > 0.8, np.nan, np.round(np.exp(10.5 + 0.6 * z[20]), -3)),
        # Branches are shut at weekends.
        "branch": np.where(weekend, None, _WORDS[(8 * share[22]).astype(int)]),
        "channel": _WORDS[(3 * expit(z[23] + 1.5 * weekend)).astype(int)],
        "serial": serial.astype(float),
        "month": np.full(n, float((START + pd.Timedelta(days=day)).month)),
        "weekday": np.full(n, float(day % 7)),
        "date": np.full(n, f"{START + pd.Timedelta(days=day):%Y-%m-%d}", object),
        "reference": np.char.mod("r%d", serial).astype(object),
        "constant": np.ones(n),
        "interest_rate": np.full(n, 3 + 0.25 * (day // 45 % 7)),
    }


FEATURES = list(_features(np.zeros((_N_LATENT, 1)), 0, np.arange(1), False))


class InputLog:
    """Each feature differs by group, has a weekly rhythm, ages and wobbles by the day. The mix of groups swings too."""

    def __init__(self, seed=0, rows_a_day=3000):
        self.seed, self.rows_a_day = seed, rows_a_day
        random = np.random.default_rng(seed)
        self._effects = [random.normal(0, 0.3, (_N_LATENT, len(values))) for values in GROUPS.values()]
        self._weekly, self._phase = random.normal(0, 0.15, (_N_LATENT, 7)), random.uniform(0, 7, _N_LATENT)
        self._regulars = self._people(random, _N_REGULARS, 0)

    def _people(self, random, n, day):
        codes = []
        for values in GROUPS.values():
            shares = np.array([*values.values()]) * np.exp(0.2 * np.sin(day // 50 + np.arange(len(values))))
            codes.append(random.choice(len(values), n, p=shares / shares.sum()))
        own = sum(effects[:, code] for effects, code in zip(self._effects, codes, strict=True))
        return np.array(codes), own + random.standard_normal((_N_LATENT, n), np.float32)

    def columns(self, day):
        """Each row's person, its codes of the groups, and its features. A third of the rows are of returning people."""
        random, weekend = np.random.default_rng([self.seed, day]), day % 7 >= 5
        n = int(self.rows_a_day * (0.5 if weekend else 1.2))
        regular = (_N_REGULARS * random.random(n // 3) ** 2).astype(int)
        codes, z = (
            np.hstack([known[:, regular], new])
            for known, new in zip(self._regulars, self._people(random, n - len(regular), day), strict=True)
        )
        ageing = 0.5 * np.sin(day / 250 + self._phase) + 0.1 * np.sin(day * 2 * np.pi / 365 + self._phase)
        z += (self._weekly[:, day % 7] + ageing + random.normal(0, 0.05, _N_LATENT))[:, None]
        serial = 2 * self.rows_a_day * day + np.arange(n)
        return np.append(regular, _N_REGULARS + serial[len(regular) :]), codes, _features(z, day, serial, weekend)

    def day(self, day):
        person, codes, features = self.columns(day)
        random, n = np.random.default_rng([self.seed, day, 1]), len(person)
        score, time = random.random(n), START + pd.to_timedelta(day * 86400 + random.integers(0, 86400, n), unit="s")
        groups = {name: np.array([*values])[code] for (name, values), code in zip(GROUPS.items(), codes, strict=True)}
        logged = {"id": day * 10**6 + np.arange(n), "ts": time, "person": person, "score": score}
        return pd.DataFrame(logged | {"label": (random.random(n) < score).astype(int)} | groups | features)

    def days(self, first, stop):
        return pd.concat(map(self.day, range(first, stop)), ignore_index=True)
