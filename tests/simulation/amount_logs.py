"""Simulated logs of amounts whose true calibration error, mean gap and error ratio are known.

Rows are drawn one by one, since their tails matter, and the kernel adds them up.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fairmon.auditing.pooling.totals import LIST_LENGTHS, GroupTotals
from fairmon.config import Monitor
from fairmon.incidents.drift.block import WindowBlock
from fairmon.metrics.amounts.scale import AmountScale
from fairmon.metrics.amounts.totals import amount_totals
from fairmon.metrics.rows import STATES, Rows
from tests.simulation.totals import Shape


@dataclass(frozen=True)
class Outcome:
    """Scores are log-normal with mean 1, or normal. An outcome is its score times a factor, or plus noise."""

    spread: float | None = None  # of the factor's logarithm. None is for normal scores and noise.
    zeros: float = 0.0
    score_spread: float = 0.5
    grows: float = 0.0  # normal noise is in proportion to this power of a log-normal score

    def scores(self, n, random):
        z = random.standard_normal(n)
        if self.spread is None and not self.grows:
            return 1 + 0.2 * z
        return np.exp(self.score_spread * z - self.score_spread**2 / 2)

    def residuals(self, scores, random):
        z = random.standard_normal(len(scores))
        if self.spread is None:
            return 0.3 * z * np.abs(scores) ** self.grows
        factor = np.exp(self.spread * z - self.spread**2 / 2)
        if self.zeros:
            factor *= (random.random(len(scores)) >= self.zeros) / (1 - self.zeros)
        return scores * (factor - 1)

    @property
    def score_variance(self):
        return 0.04 if self.spread is None and not self.grows else np.expm1(self.score_spread**2)

    @property
    def deviation(self):
        """Of the outcomes."""
        if self.spread is None:
            return np.sqrt(
                self.score_variance + 0.09 * np.exp(self.grows * (2 * self.grows - 1) * self.score_spread**2)
            )
        return np.sqrt(np.exp(self.score_spread**2 + self.spread**2) / (1 - self.zeros) - 1)


OUTCOMES = {
    "normal": Outcome(),
    "variance grows with the score": Outcome(grows=1.5, score_spread=0.8),
    "log-normal, sigma 1": Outcome(1.0),
    "log-normal, sigma 2": Outcome(2.0, score_spread=1.0),
    "90% zeros": Outcome(1.0, 0.9),
    "99% zeros": Outcome(1.0, 0.99),
}


@dataclass(frozen=True)
class Drift:
    """From `day` until `until`, `change` takes the scores and outcomes of the cells whose names hold `who`."""

    who: str
    change: Callable
    day: float = 0
    until: float = np.inf


def biased(outcome, ecce, form="shift"):
    """With a true ECCE of this many of the outcome's standard deviations."""
    size = ecce * outcome.deviation

    def change(scores, labels, random):
        if form == "slope":
            is_low = scores < np.exp(-(outcome.score_spread**2) / 2) if outcome.score_variance != 0.04 else scores < 1
            return scores, labels + np.where(is_low, 2 * size, -2 * size)
        if form == "tail":  # one row in 200 carries it all
            return scores, labels + (random.random(len(scores)) < 0.005) * size / 0.005
        return scores, labels * (1 + size) if form == "factor" else labels + size

    return change


def lowered(outcome, gap, share):
    """Scores and outcomes fall by this many of everyone's standard deviations, in this share of the rows."""
    fall = gap * np.sqrt(outcome.score_variance / (1 - gap**2 * share * (1 - share)))
    return lambda scores, labels, _: (scores - fall, labels - fall)


def noisier(ratio):
    return lambda scores, labels, _: (scores, scores + ratio * (labels - scores))


def freak(times=1000, of_score=False):
    """One amount in each window that it lasts for."""

    def change(scores, labels, _):
        (scores if of_score else labels)[:1] = times
        return scores, labels

    return change


@dataclass(frozen=True)
class AmountShape(Shape):
    outcome: Outcome = field(default_factory=Outcome)
    weight_spread: float = 0.0  # of log-normal weights

    @cached_property
    def monitor(self):
        keys = {"predictions": "*", "time": "ts", "score": "score", "label": "label", "favorable": 1}
        keys |= {"weight": "weight"} if self.weight_spread else {}
        return Monitor(**keys | self.settings, task="regression", groups=self.groups, window=self.window)

    @cached_property
    def scale(self):
        return AmountScale(0.0, 1.0, AmountScale.of(self.outcome.scores(50_000, np.random.default_rng(0))).edges)

    def _block(self, first, days, changes, random):
        per_day = np.array([self.rows_per_day[cell[0]] for cell in self.cells]) * len(self.rows_per_day)
        count = random.poisson(per_day[:, None] / len(self.cells) * self.swing(days) * self.volume * self.window_days)
        scores = self.outcome.scores(count.sum(), random)
        labels = scores + self.outcome.residuals(scores, random)
        starts = np.append(0, count.cumsum())
        for k, cell in enumerate(self.cells):
            name = ", ".join(map("=".join, zip(self.groups, cell, strict=True)))
            for drift in (drift for drift in changes if drift.who in name):
                rows = slice(*starts[k * len(days) + np.searchsorted(days, [drift.day, drift.until])])
                scores[rows], labels[rows] = drift.change(scores[rows], labels[rows], random)
        weights = np.exp(self.weight_spread * random.standard_normal(len(scores))) if self.weight_spread else None
        filled = np.flatnonzero(count)
        rows = Rows(filled, filled * 0, filled * 0, count.ravel()[filled], scores, weights, amount=labels)
        amounts = amount_totals(rows, count.size, self.scale).map(lambda sums: sums.reshape(*count.shape, -1))
        first_state, nothing = np.eye(STATES)[0], np.zeros(count.shape)
        states = {"rows": count, "weight": amounts.scores[..., 0], "squares": amounts.scores[..., 5]}
        totals = GroupTotals(
            **dict.fromkeys(("n_people", "n_rejected", "residual_squares", "forecast_variance"), nothing),
            **dict.fromkeys(LIST_LENGTHS, np.empty((*count.shape, 0)))
            | {f"state_{name}": values[..., None] * first_state for name, values in states.items()},
        ).with_amounts(amounts)
        mature = np.ones((len(self.membership), len(days)), bool)
        return WindowBlock(first, days, np.full(len(days), 0.05 * self.outcome.deviation), mature, totals, {})
