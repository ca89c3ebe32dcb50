"""Write weeks of a simulated lender's log to logs/, for the tutorial: weekly_log.py WEEK...

From week 5 on, gig workers repay less often than their scores say. Most of them are under 30.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

FIRST_BAD_WEEK, LOANS_A_WEEK = 5, 10_000


def week_of_loans(week: int) -> pd.DataFrame:
    random, n = np.random.default_rng(week), LOANS_A_WEEK
    age = random.choice(["18-29", "30-59", "60+"], n, p=[0.3, 0.5, 0.2])
    is_gig = random.random(n) < np.where(age == "18-29", 0.6, 0.02)
    income, debt_ratio = random.lognormal(10.8, 0.45, n).round(-2), random.beta(2, 4, n).round(3)
    log_odds = 3 + 1.2 * np.log(income / 50_000) - 4 * debt_ratio
    true_log_odds = log_odds - 1.1 * (is_gig & (week >= FIRST_BAD_WEEK))
    seconds = (week - 1) * 7 * 86400 + np.sort(random.integers(0, 7 * 86400, n))
    return pd.DataFrame(
        {
            "loan_id": (week - 1) * n + np.arange(n),
            "decided_at": pd.Timestamp("2026-01-05") + pd.to_timedelta(seconds, unit="s"),
            "age": age,
            "sex": random.choice(["female", "male"], n),
            "income": income,
            "debt_ratio": debt_ratio,
            "employment": np.where(is_gig, "gig", "salaried"),
            "score": 1 / (1 + np.exp(-log_odds)),
            "repaid": (random.random(n) < 1 / (1 + np.exp(-true_log_odds))).astype(int),
        }
    )


if __name__ == "__main__":
    Path("logs").mkdir(exist_ok=True)
    for week in map(int, sys.argv[1:]):
        week_of_loans(week).to_csv(f"logs/week-{week}.csv", index=False)
