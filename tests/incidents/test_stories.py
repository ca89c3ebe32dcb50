"""One fault from its first day to its repair, through the real watches, to a paging service."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from tests.receivers import FIRST_DAY

pytestmark = pytest.mark.slow
PAGERDUTY = "pagerduty://integration@apikey"
BREAKS = 21


def loans(day, n=2000, *, broken=()):
    """A calibrated model, which takes a missing income for a low one. `broken` are the columns that women lack."""
    random = np.random.default_rng(day)
    sex, (x, income) = random.choice(["F", "M"], n), random.normal(size=(2, n))
    seconds = np.sort(random.integers(0, 86400, n)) + day * 86400
    about = {"id": day * 10**6 + np.arange(n), "ts": FIRST_DAY + pd.to_timedelta(seconds, unit="s"), "sex": sex}
    rows = pd.DataFrame(about | {"race": random.choice(["A", "B"], n), "x": x, "income": income})
    rows.loc[sex == "F", list(broken)] = np.nan
    return rows.assign(score=expit(x + rows.income.fillna(-1.5)), label=(random.random(n) < expit(x + income)) * 1)


class Lender:
    def __init__(self, watched, pager):
        self.watched, self.pager = watched, pager
        self.configure(groups=["sex", "race"], keep=["x", "income"], label_delay="10d", threshold=0.5)
        self.configure(checks=["calibration", "independence"], alerts={"urls": [PAGERDUTY]})

    def configure(self, **keys):
        self.watched.project.configure(**keys)

    def run(self, days=1, rows=loans, **fault):
        """Log some days, and run once. The result is what the pager was sent."""
        watched, end = self.watched, self.watched.days + days
        for day in range(watched.days, end):
            watched.project.write(f"{day}.parquet", rows(day, **fault))
        watched.days, watched.now = end, max(watched.now, FIRST_DAY + pd.Timedelta(days=end).to_pytimedelta())
        self.standings = watched.run().standings
        return self.pager.take()


@pytest.fixture
def lender(watched, stand_in):
    return Lender(watched, stand_in)
