"""Simulated loans. Every applicant's outcome is known, which a real lender could only wish for."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from fairmon.errors import InputError
from fairmon.metrics.arrays import Floats

WEEKLY_ROWS, LOAN_DAYS = 35_000, 13
HEALTHY_WEEKS, WEEKS_TO_CONFIRM, RECOVERED_WEEKS = 5, 3, 6
_FIRST_MONDAY = np.datetime64("2026-01-05", "s")
_WEEK_SECONDS = 7 * 86400
_AGES = {"18-29": 0.25, "30-44": 0.3, "45-59": 0.3, "60+": 0.15}


class Lender:
    """A project folder that gains two files each week: its loans, and the defaults that came to light in it."""

    def __init__(self, folder: Path) -> None:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} already exists and is not an empty folder. Name a new one.")
        for feed in ("logs", "defaults"):
            (folder / feed).mkdir(parents=True)
        self.config = folder.absolute() / "fairmon.toml"
        self.config.write_bytes(Path(__file__).with_name("fairmon.toml").read_bytes())
        self.gig_work_has_dried_up = False
        self._score: Callable[[pd.DataFrame], Floats] = lambda applicants: expit(_usual_log_odds(applicants))
        self._model = "original"
        self._random, self._week = np.random.default_rng(2026), 0
        self._defaults_to_come: list[pd.DataFrame] = []

    def serve_promoted_model(self) -> None:
        from fairmon.registry import load_promoted

        model = load_promoted(self.config)
        self._model = f"v{model.version}"
        self._score = lambda applicants: model.predict_proba(applicants)[:, 1]

    def log_weeks(self, count: int) -> None:
        for _ in range(count):
            loans = self._applicants()
            log_odds = _usual_log_odds(loans) - 1.1 * self.gig_work_has_dried_up * (loans["employment"] == "gig")
            loans["model"], loans["score"] = self._model, self._score(loans)
            self._week += 1
            loans.to_parquet(self.config.parent / "logs" / f"week-{self._week:02}.parquet")
            self._log_defaults(loans[self._random.random(WEEKLY_ROWS) >= expit(log_odds)])

    def _log_defaults(self, unpaid: pd.DataFrame) -> None:
        wait = pd.to_timedelta((self._random.beta(1.5, 2.5, len(unpaid)) * LOAN_DAYS * 86400).round(), "s")
        new = unpaid[["loan_id"]].assign(repaid=0, defaulted_at=unpaid["decided_at"] + wait)
        defaults = pd.concat([*self._defaults_to_come, new], ignore_index=True)
        has_come = defaults["defaulted_at"] < _FIRST_MONDAY + self._week * _WEEK_SECONDS
        defaults[has_come].to_parquet(self.config.parent / "defaults" / f"week-{self._week:02}.parquet", index=False)
        self._defaults_to_come = [defaults[~has_come]]

    def _applicants(self) -> pd.DataFrame:
        random, n = self._random, WEEKLY_ROWS
        age = random.choice(list(_AGES), n, p=list(_AGES.values()))
        is_gig = random.random(n) < np.where(age == "18-29", 0.45, 0.02)
        return pd.DataFrame(
            {
                "loan_id": self._week * n + np.arange(n),
                "decided_at": _FIRST_MONDAY
                + self._week * _WEEK_SECONDS
                + np.sort(random.integers(0, _WEEK_SECONDS, n)),
                "age": age,
                "sex": random.choice(["female", "male"], n),
                "income": random.lognormal(10.8, 0.45, n).round(-2),
                "debt_ratio": random.beta(2, 4, n).round(3),
                "late_payments": random.poisson(np.where(age == "18-29", 0.35, 0.65)),
                "employment": np.where(is_gig, "gig", random.choice(["salaried", "hourly", "self-employed"], n)),
            }
        )


def _usual_log_odds(applicants: pd.DataFrame) -> Floats:
    income = np.log(applicants["income"] / 50_000)
    return np.asarray(3.7 + 1.2 * income - 4 * applicants["debt_ratio"] - 0.7 * applicants["late_payments"])
