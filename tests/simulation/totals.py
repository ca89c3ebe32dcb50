"""Simulated logs whose true calibration error and parity gaps are known, drawn as totals and not as rows.

Scores lie on a fine grid, so each window is a few multinomial and binomial draws, with the same law as its rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache, cached_property
from itertools import product

import numpy as np
import pyarrow as pa
from scipy.optimize import brentq
from scipy.special import expit, logit, ndtri

from fairmon.auditing.pooling.totals import GroupTotals
from fairmon.config import Monitor
from fairmon.config.monitor import WINDOWS_PER_YEAR
from fairmon.incidents.drift.block import Membership, WindowBlock
from fairmon.incidents.drift.episode import Episode
from fairmon.incidents.drift.watchers import detector_of, signals_of
from fairmon.metrics.groups import Groups
from fairmon.metrics.totals import BIN_EDGES, BINS

ROWS_PER_DAY = {"A": 12000, "B": 3000, "C": 2400, "D": 1400, "E": 800, "F": 300, "G": 100}
VALUES = {"sex": ["F", "M"], "age": ["18-29", "30-44", "45-59", "60+"]}
QUANTILES = ndtri((np.arange(20_000) + 0.5) / 20_000)
# The forms of an error that lies wholly between two quantiles of the scores.
BANDS = {
    "middle third": (1 / 3, 2 / 3),
    "middle eighth": (0.44, 0.57),
    "second fifth": (0.2, 0.4),
    "top fifth": (0.8, 1),
}
FIRST_DAY, NOW = datetime(2025, 1, 6), datetime(2030, 1, 1)
_CELL_WINDOWS_AT_ONCE = 20_000


@dataclass(frozen=True, eq=False)
class Scores:
    """One score for each bin: the mean of a sample's scores in it."""

    score: np.ndarray
    share: np.ndarray

    @classmethod
    def of(cls, sample):
        bins = np.searchsorted(BIN_EDGES, sample)
        count = np.bincount(bins, minlength=BINS)
        score = np.where(count > 0, np.bincount(bins, sample, BINS) / np.maximum(count, 1), BIN_EDGES)
        return cls(score.clip(1e-9, 1 - 1e-9), count / count.sum())

    @classmethod
    def logit_normal(cls, mean=-0.5, spread=1.4):
        return cls.of(expit(mean + spread * QUANTILES))

    @cache  # noqa: B019 (there are few, and they last as long as the program)
    def outcome_rates(self, ecce, form="shift"):
        """With this true ECCE. A negative one turns the distortion round."""
        rank = np.cumsum(self.share) - self.share / 2
        bands = {name: 3 * ((low < rank) & (rank < high)) for name, (low, high) in BANDS.items()}

        def rates(amount):
            change = {"shift": 1, "slope": -logit(self.score), "uneven": np.where(rank < 0.5, 1, 0.15), **bands}[form]
            return expit(logit(self.score) + np.sign(ecce) * amount * change)

        def miss(amount):
            return np.ptp(np.cumsum([0, *(self.share * (rates(amount) - self.score))])) - abs(ecce)

        return rates(brentq(miss, 0, 5) if ecce else 0)


def weekends(days):
    return (days + 1e-6) % 7 >= 5


def taking_turns(*days, every):
    """A swing in which each race has rows on one day of a cycle."""
    return lambda starts: starts.astype(int) % every == np.array(days)[:, None]


def nights(days):
    return (days + 1e-6) % 1 < 1 / 3


@dataclass(frozen=True)
class Change:
    """From `day` until `until`, the cells whose names hold `who` have this true ECCE, or these scores.

    `at` limits it to some times: it takes the windows' starts, in days since a Monday.
    """

    who: str = ""
    ecce: float = 0.0
    form: str = "shift"
    scores: Scores | None = None
    day: float = 0
    until: float = np.inf
    at: Callable[[np.ndarray], np.ndarray] = np.isfinite


@dataclass(frozen=True)
class Shape:
    groups: tuple[str, ...] = ("race",)
    window: str = "day"
    rows_per_day: dict[str, float] = field(default_factory=ROWS_PER_DAY.copy)  # for each race
    volume: float = 1.0  # multiplies those rows
    scores: Scores = field(default_factory=Scores.logit_normal)
    tolerance: float = 0.02
    swing: Callable[[np.ndarray], np.ndarray] = np.ones_like  # the volume's factor: by day, or cell x day
    # The kinds of row: (share of rows, weight, for how many windows running a person returns with the same row).
    kinds: tuple[tuple[float, float, int], ...] = ((1.0, 1.0, 1),)
    positives_kept: float = 1.0  # the rest are dropped, and these weigh more
    settings: dict = field(default_factory=dict)

    @cached_property
    def monitor(self):
        keys = {"predictions": "*", "time": "ts", "score": "score", "label": "label", "favorable": 1}
        if self.positives_kept != 1 or any(weight != 1 for _, weight, _ in self.kinds):
            keys["weight"] = "weight"
        return Monitor(**keys | self.settings, groups=self.groups, window=self.window)

    @cached_property
    def cells(self):
        return list(product(self.rows_per_day, *(VALUES[name] for name in self.groups[1:])))

    @cached_property
    def membership(self):
        return Membership(Groups.named(self.groups, self.monitor.families, self.cells))

    @property
    def window_days(self):
        return WINDOWS_PER_YEAR["day"] / WINDOWS_PER_YEAR[self.window]

    def blocks(self, days, changes, random) -> Iterator[WindowBlock]:
        starts = np.arange(round(days / self.window_days)) * self.window_days
        step = max(_CELL_WINDOWS_AT_ONCE // len(self.cells), 1)
        for first in range(0, len(starts), step):
            yield self._block(first, starts[first : first + step], changes, random)

    def _truth(self, days, changes):
        """Cell x window x bin: the share of rows, their score and their outcome rate."""
        truth = np.empty((3, len(self.cells), len(days), BINS))
        names = [", ".join(map("=".join, zip(self.groups, cell, strict=True))) for cell in self.cells]
        for change in (Change(), *changes):
            scores = change.scores or self.scores
            is_on = (days >= change.day) & (days < change.until) & change.at(days)
            hit = np.outer([change.who in name for name in names], is_on)
            values = [scores.share, scores.score, scores.outcome_rates(change.ecce, change.form)]
            truth[:, hit] = np.array(values)[:, None]
        return truth

    def _block(self, first, days, changes, random):
        share, score, rate = self._truth(days, changes)
        per_day = (
            np.array([self.rows_per_day[cell[0]] for cell in self.cells]) * len(self.rows_per_day) / len(self.cells)
        )
        expected = (per_day[:, None] * self.swing(days) * self.volume * self.window_days)[..., None] * share
        # For negatives and positives: the rows, their weight, and the sum of their squared weights.
        sums = np.zeros((3, 2, *score.shape))
        for (part, weight, repeats), label in product(self.kinds, (0, 1)):
            kept = self.positives_kept if label else 1
            people = random.poisson((expected * part * kept * (rate if label else 1 - rate))[:, ::repeats])
            rows = np.repeat(people, repeats, axis=1)[:, : len(days)]
            sums[:, label] += [rows, rows * weight / kept, rows * (weight / kept) ** 2]
        selected = BIN_EDGES > 0.5
        states = np.zeros((3, *score.shape[:2], 6))
        for label, decision in product((0, 1), (0, 1)):
            states[..., 2 * label + decision] = sums[:, label] @ (selected == decision)
        weight = sums[1].sum(axis=0)
        unread = np.empty((*weight.shape[:2], 0))
        totals = GroupTotals(
            n_people=states[0].sum(axis=2),
            n_rejected=np.zeros(weight.shape[:2]),
            **dict(zip(("state_rows", "state_weight", "state_squares"), states, strict=True)),
            **dict.fromkeys(("score_sums", "brier_sums", "log_loss_sums"), unread),
            residual_squares=(sums[2, 0] * score**2 + sums[2, 1] * (1 - score) ** 2).sum(axis=2),
            forecast_variance=np.zeros(weight.shape[:2]),
            bin_weight=weight,
            bin_all_weight=weight,
            bin_positive=sums[1, 1],
            bin_score=weight * score,
        )
        inflation = np.full(len(self.cells), sum(part * repeats for part, _, repeats in self.kinds))
        metrics = ("residual", "selection_rate", "tpr", "fpr", "mean_score")
        mature = np.ones((len(self.membership), len(days)), bool)
        return WindowBlock(
            first, days, np.full(len(days), self.tolerance), mature, totals, dict.fromkeys(metrics, inflation)
        )

    def detectors(self, checks=None):
        signals = signals_of(self.monitor, self.membership.groups)
        return [detector_of(signal, self.membership) for signal in signals if checks is None or signal.check in checks]

    def episodes(self, days, changes, random, check="calibration") -> list[Episode]:
        (detector,) = self.detectors([check])
        for block in self.blocks(days, changes, random):
            detector.feed(block)
        return detector.episodes

    def name(self, episode):
        return self.membership.groups.names[episode.group]


def store_totals(store, shape, block, version=""):
    """Write a block as a run would have. Returns the start of its first window."""
    membership, texts = shape.membership, pa.list_(pa.string())
    starts = np.datetime64(FIRST_DAY, "s") + (block.days * 86400).round().astype("timedelta64[s]")
    totals = block.totals.map(lambda values: membership.total(values).swapaxes(0, 1) if values.size else values)
    window, group = np.nonzero(totals.n_rows)
    table = {"model_version": [version] * len(group), "window_start": starts[window]}
    table["mature"] = block.mature[group, window]
    for k, name in enumerate(("attributes", "group_values")):
        table[name] = pa.array([key[k] for key in membership.groups.keys], texts).take(group)
    for name, values in totals.columns.items():
        if values.size:
            rows = values[window, group]
            table[name] = pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1]) if rows.ndim == 2 else rows
    store.append("group_totals", pa.table(table))
    n_rows = totals.n_rows[:, 0]
    windows = {"window_start": starts, "n_rows": n_rows, "n_labelled": n_rows, "tolerance": block.tolerance}
    windows |= {"model_version": [version] * len(block), "mature": block.mature[0]}
    store.append("window_totals", pa.table(windows))
    return FIRST_DAY + timedelta(days=block.days[0])
