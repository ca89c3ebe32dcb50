"""Simulated vintages: as totals, for many years at little cost, and as rows with their labels' times."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy.stats import gamma

from fairmon.incidents.drift.block import Membership
from fairmon.incidents.early.replay import Replay
from fairmon.incidents.early.steps import Steps
from fairmon.incidents.early.vintages import Arrivals, Vintages
from fairmon.metrics.groups import Groups
from fairmon.metrics.segments import SEGMENT_MARK

SCORES = np.array([0.1, 0.2, 0.4])
MIX = np.array([0.4, 0.4, 0.2])  # so the event rate is 0.2
FIRST_DAY = pd.Timestamp("2024-01-01")


def gamma_curve(mean, shape=3, delay=90):
    """The chance of each age."""
    return np.diff(gamma.cdf(np.arange(delay + 1), shape, scale=mean / shape)) / gamma.cdf(
        delay, shape, scale=mean / shape
    )


@dataclass
class Book:
    """Daily loans by race, sex and product. Functions take a cell as a dict."""

    days: int = 500
    rows: dict = field(default_factory=lambda: {"A": 5000, "B": 2000, "C": 1000, "D": 200})
    products: tuple = ()
    gap: object = lambda cell, day: 0.0
    curve: object = lambda cell, band, day: DESIGN
    mix: object = lambda day: MIX
    stamp: object = lambda cell, day: day  # from the day of an event to that of its label_time
    delay: int = 90

    def __post_init__(self):
        names = ("race", "sex", "product")
        keys = [(race, sex, product) for race in self.rows for sex in "FM" for product in self.products or [None]]
        self.cells = [dict(zip(names, key, strict=True)) for key in keys]
        families = [(), (0,), (1,), (0, 1)]
        if self.products:
            families += [(*family, 2) for family in families]
        attributes = ("race", "sex", f"{SEGMENT_MARK}product")[: 2 + bool(self.products)]
        self.groups = Groups.named(attributes, families, [key[: len(attributes)] for key in keys])

    def vintages(self, seed):
        random, days = np.random.default_rng(seed), np.arange(self.days)
        shape = (len(self.cells), len(SCORES), self.days)
        n_rows, events, entries = np.zeros(shape), np.zeros(shape), []
        mix = np.array([self.mix(day) for day in days])
        for k, cell in enumerate(self.cells):
            gaps = np.array([self.gap(cell, day) for day in days])
            stamps = np.array([self.stamp(cell, day) for day in range(self.days + self.delay + 1)])
            for band, score in enumerate(SCORES):
                n = random.poisson(self.rows[cell["race"]] * len(self.rows) / len(self.cells) * mix[:, band])
                n_rows[k, band], events[k, band] = n, random.binomial(n, score + gaps * score / (mix @ SCORES))
                came = random.multinomial(events[k, band].astype(int), [self.curve(cell, band, day) for day in days])
                day, age = np.nonzero(came)
                entries.append([day * 0 + k, day * 0 + band, day, stamps[day + age] - day, came[day, age]])
        cell, band, day, age, count = np.concatenate(entries, axis=1)
        came = Arrivals(cell, band, day, age, count.astype(float)).only(np.argsort(day, kind="stable"))
        labels, ones = np.stack([n_rows - events, events]), np.ones(len(self.cells))
        return Vintages(
            steps=Steps("day", self.delay),
            first=0,
            membership=Membership(self.groups),
            n_rows=n_rows,
            weight=n_rows,
            squares=n_rows,
            score=n_rows * SCORES[:, None],
            label_weight=labels,
            label_squares=labels,
            arrivals=(came.only(slice(0)), came),
            mature=np.ones((len(self.cells), self.days), bool),
            tolerance=np.full(self.days, 0.02),
            inflation=ones,
            most_rows=ones,
        )

    def warnings(self, seed, start=0, proven=()):
        replay = Replay(self.vintages(seed), 0, 1, 0.5, proven)
        replay.run(start)
        return replay.warnings

    def warnings_on(self, day, vintages, delivered):
        """Of a run that has only some labels. `delivered` gives their share, by cell and days since they came."""
        came = vintages.arrivals[1]
        came = came.only(came.vintage + came.age <= day)
        shares = np.array([[delivered(cell, since) for since in range(day + 1)] for cell in self.cells], float)
        kept = np.random.default_rng(day).binomial(
            came.weight.astype(int), shares[came.cell, day - came.vintage - came.age]
        )
        came = replace(came, weight=kept.astype(float))
        sums = {
            name: values[..., : day + 1]
            for name, values in vars(vintages).items()
            if getattr(values, "shape", ())[-1:] == (self.days,)
        }
        events = came.summed((came.cell, came.band, came.vintage), sums["weight"].shape)
        sums["label_weight"] = sums["label_squares"] = np.stack([sums["weight"] - events, events])
        replay = Replay(replace(vintages, **sums, arrivals=(came.only(slice(0)), came)), 0, 1, 0.5)
        replay.run(day - 14)
        return replay.warnings

    def named(self, warnings):
        return [(self.groups.names[warning.group], warning.sign) for warning in warnings]


DESIGN = gamma_curve(26)


def loans(days, rows, *, seed=0, delay=90, mean=26, gap=0.0, start=0, races=None):
    """Rows with `at`, the time of an event. From day `start`, race B has `gap` more events than its scores say."""
    random, n, races = np.random.default_rng(seed), days * rows, races or {"A": 0.5, "B": 0.3, "C": 0.2}
    time, race = np.sort(random.uniform(0, days, n)), random.choice(list(races), n, p=list(races.values()))
    score = 0.08 + 0.6 * random.beta(1.5, 6, n)
    label = random.random(n) < score + gap * ((race == "B") & (time >= start))
    age = random.choice(delay, n, p=gamma_curve(mean, delay=delay)) + random.random(n)
    return pd.DataFrame(
        {
            "id": np.arange(n),
            "ts": FIRST_DAY + pd.to_timedelta(time, "D").floor("s"),
            "race": race,
            "sex": random.choice(["F", "M"], n),
            "score": score,
            "label": label.astype(int),
            "at": FIRST_DAY + pd.to_timedelta(time + np.where(label, age, delay - 0.01), "D").floor("s"),
        }
    )
