"""Simulated loans for the other examples, scored by a calibrated model. Run it to print them as CSV."""

import numpy as np
import pandas as pd


def loans(n: int = 4000) -> pd.DataFrame:
    random = np.random.default_rng(0)
    income, debt_ratio = random.lognormal(10.8, 0.45, n).round(-2), random.beta(2, 4, n).round(3)
    score = 1 / (1 + np.exp(4 * debt_ratio - 2 - 1.2 * np.log(income / 50_000)))
    return pd.DataFrame(
        {
            "race": random.choice(["Asian", "Black", "White"], n, p=[0.2, 0.3, 0.5]),
            "income": income,
            "debt_ratio": debt_ratio,
            "score": score,
            "repaid": (random.random(n) < score).astype(int),
        }
    )


if __name__ == "__main__":
    print(loans().to_csv(index=False), end="")
