"""Simulated applicants with BISG probabilities, in worlds whose true rates are known exactly."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

RACES = ("White", "Black", "Hispanic", "Asian")
WHITE, BLACK = 0, 1
COLUMNS = {race: f"p_{race.lower()}" for race in RACES}
PROBABILITIES = {"group_probabilities": {"race": COLUMNS}}
FIRST_DAY = datetime(2020, 1, 6)
_SHARES, _N_PLACES, _N_NAMES = np.array([0.62, 0.2, 0.13, 0.05]), 20, 300


@dataclass(frozen=True)
class World:
    """Scores above 0.5 are approved. Black applicants' outcomes lie `ecce` above their scores."""

    ratio: float = 0.8  # of Black to White approvals
    ecce: float = 0.02
    place_effect: float = 0.0  # approvals are this much rarer where nobody is White than where everybody is
    gap_by_place: float = 0.0  # the same for Black applicants alone
    name_effect: float = 0.0  # approvals are this much rarer for a surname that is surely Black, whoever has it
    sharpness: float = 1.0  # the power that the probabilities are raised to
    wrong_prior: float = 1.0  # their odds of Black are multiplied by this
    known_share: float = 0.0
    unfair_sample: bool = False  # Black applicants who are refused give their race half as often
    weighted: bool = False  # Black applicants with high scores are sampled three times as often
    rows_per_person: int = 1

    @cached_property
    def joint(self) -> np.ndarray:
        """Place x name x race. Black and White people share many surnames."""
        random = np.random.default_rng(0)
        names = random.dirichlet(np.full(_N_NAMES, 0.2), len(RACES))
        names[BLACK] = 0.5 * names[BLACK] + 0.5 * names[WHITE]
        return random.dirichlet(8 * _SHARES, _N_PLACES)[:, None] * names.T / _N_PLACES

    @cached_property
    def _black_name(self) -> np.ndarray:
        return self.joint[..., BLACK].sum(axis=0) / self.joint.sum(axis=(0, 2))

    @cached_property
    def approval(self) -> np.ndarray:
        not_white = 1 - self.joint[..., WHITE].sum(axis=1) * _N_PLACES
        rate = np.full(self.joint.shape, 0.7) - self.place_effect * not_white[:, None, None]
        rate -= self.name_effect * self._black_name[:, None]
        rate[..., BLACK] -= self.gap_by_place * not_white[:, None]
        mean = self._mean(rate)
        rate[..., BLACK] += self.ratio * mean[WHITE] - mean[BLACK]
        return rate

    def _mean(self, values: np.ndarray) -> np.ndarray:
        return (self.joint * values).sum(axis=(0, 1)) / self.joint.sum(axis=(0, 1))

    @property
    def black_tpr(self) -> float:
        approved = self._mean(self.approval)[BLACK]
        found, missed = approved * (0.7 + self.ecce), (1 - approved) * (0.3 + self.ecce)
        return found / (found + missed)

    def draw(self, n_rows: int, seed: int) -> pa.Table:
        """`race` is the truth, and `recorded` the known sample."""
        random, n = np.random.default_rng(seed), n_rows // self.rows_per_person
        chances = np.stack([1 - self.approval, self.approval], axis=-1) * self.joint[..., None]
        oversampled = np.ones(chances.shape)
        oversampled[..., BLACK, 1] = 3 if self.weighted else 1
        chances = (chances * oversampled).ravel()
        drawn = random.choice(len(chances), n, p=chances / chances.sum())
        place, name, race, approved = np.unravel_index(drawn, oversampled.shape)
        score = 0.1 + 0.4 * (approved + random.random(n))
        odds = self.joint[place, name] ** self.sharpness * np.where(np.arange(len(RACES)) == BLACK, self.wrong_prior, 1)
        is_shy = self.unfair_sample & (race == BLACK) & (approved == 0)
        is_known = random.random(n) < self.known_share * np.where(is_shy, 0.5, 1)
        columns = {
            "score": score,
            "label": random.random(n) < score + self.ecce * (race == BLACK),
            "race": np.array(RACES)[race],
            "recorded": pa.array(np.array(RACES)[race], mask=~is_known),
            "sex": np.array(["F", "M"])[random.integers(2, size=n)],
            "place": place,
            "weight": 1 / oversampled.ravel()[drawn],
            "person": np.arange(n),
            **dict(zip(COLUMNS.values(), (odds / odds.sum(axis=1, keepdims=True)).T, strict=True)),
        }
        return pa.table(columns).take(np.arange(n).repeat(self.rows_per_person))

    def log(self, n_days: int, rows_a_day: int, seed: int, first_day: int = 0) -> pd.DataFrame:
        """With `id` and `ts`. A person's rows fall on any of the days."""
        rows = self.draw(n_days * rows_a_day, seed).to_pandas().sample(frac=1, random_state=seed, ignore_index=True)
        number = first_day * rows_a_day + np.arange(len(rows))
        return rows.assign(id=number, ts=FIRST_DAY + pd.to_timedelta(number * 86400 // rows_a_day, unit="s"))
