"""Inputs that have moved the scores away from the outcomes.

A rescaled or recoded input can look like any other population. It gives itself away by what it does. When people
change, their outcomes follow and the scores stay right. When outcomes drift, the inputs stay as they were. Only a
change of meaning moves an input, leaves the outcome rate where it was, and breaks calibration.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xgboost as xgb
from scipy.special import chdtrc

from fairmon.config import Monitor
from fairmon.ingest.sample import Sample
from fairmon.interventions.features import Features
from fairmon.metrics import ecce
from fairmon.metrics.arrays import Bools, Floats, Ints, divide
from fairmon.metrics.groups import FEWEST_PEOPLE
from fairmon.metrics.input_faults import FaultKind
from fairmon.metrics.intervals import range_quantile
from fairmon.metrics.people import number_people
from fairmon.monitor.broken_inputs import BrokenInput, bins_of, largest_groups
from fairmon.registry.retraining.rows import calibration_tolerance, column, effective_people

_MOST_PERIODS, _MOST_BINS = 48, 16
# The chances of taking noise for a move of one input in one group, and for an error in any group.
_FALSE_MOVE, _FALSE_ERROR = 1e-4, 0.01
_STANDARD_ERRORS_OF_A_RISE = 2
_ODDS_OF_A_REPAIR = 1000
_TREES, _ROUNDS, _MOST_ROWS_TO_IMITATE = {"objective": "reg:logistic", "max_depth": 5}, 50, 50_000


@dataclass(frozen=True)
class _Departure:
    """The periods from `start` up to `stop`, in which an input differs from those from `first` up to `start`."""

    first: int
    start: int
    stop: int


@dataclass(frozen=True)
class _GroupHistory:
    """One group's labelled rows. Weights have a mean of 1 in each period."""

    period: Ints
    scores: Floats
    labels: Floats
    weights: Floats
    person: Ints

    def faults(self, bins: Ints, tolerance: float, false_error: float) -> Iterator[tuple[float, _Departure]]:
        """The departures of one input that break calibration, each with the evidence that the input moved."""
        n_bins, n_periods = bins.max() + 1, self.period.max() + 1
        counts, score_sums = (
            np.bincount(self.period * n_bins + bins, values, n_periods * n_bins).reshape(-1, n_bins).astype(float)
            for values in (self.weights, self.weights * self.scores)
        )
        for found in _departures(counts):
            old, new = counts[found.first : found.start].sum(axis=0), counts[found.start : found.stop].sum(axis=0)
            sums = score_sums[found.first : found.stop].sum(axis=0)
            effects = np.nan_to_num(divide(sums, old + new) - sums.sum() / (old + new).sum())
            # The most that it can have moved the scores: the share that changed value, times each value's effect.
            reach = float(np.abs(new / new.sum() - old / old.sum()) @ np.abs(effects))
            if reach < tolerance / 4:
                continue
            is_old = (found.first <= self.period) & (self.period < found.start)
            is_new = (found.start <= self.period) & (self.period < found.stop)
            n_old, n_new = (effective_people(self.person[part], self.weights[part]) for part in (is_old, is_new))
            evidence = float(_chi_square(old * n_old / old.sum(), new * n_new / new.sum()))
            if _is_beyond_chance(evidence, old + new):
                (error_before, noise_before, rate_before), (error, noise, rate) = (
                    self._calibration(is_old, n_old),
                    self._calibration(is_new, n_new),
                )
                rise = error - error_before
                is_miscalibrated = error > max(tolerance, range_quantile(false_error) * noise)
                has_risen = rise > max(tolerance / 2, _STANDARD_ERRORS_OF_A_RISE * np.hypot(noise_before, noise))
                if is_miscalibrated and has_risen and abs(rate - rate_before) < rise / 2 <= reach:
                    yield evidence, found

    def _calibration(self, among: Bools, n_people: float) -> tuple[float, float, float]:
        """The ECCE, its noise and the outcome rate."""
        labels, scores, weights = self.labels[among], self.scores[among], self.weights[among]
        variance = max(np.average(x, weights=weights) for x in (scores * (1 - scores), (labels - scores) ** 2))
        return ecce(labels, scores, weights), np.sqrt(variance / n_people), np.average(labels, weights=weights)


def find_moved_inputs(rows: Sample, inputs: pd.DataFrame, scores: Floats, monitor: Monitor) -> list[BrokenInput]:
    """Each input's clearest fault in any group. `rows` are labelled and in time order. One model gave `scores`."""
    window = rows.logged["window_start"]
    index, starts = pd.factorize(window, sort=True)
    if len(starts) < 2:
        return []
    # Whole windows, joined into periods with about equal numbers of rows.
    period = pd.factorize(np.bincount(index).cumsum() * _MOST_PERIODS // (len(index) + 1))[0][index]
    labels, weights, person = column(rows, "label"), column(rows, "weight"), number_people(rows.logged["person"])
    histories = [
        (group, k, _GroupHistory(period[k], scores[k], labels[k], _by_period(weights[k], period[k]), person[k]))
        for group, k in largest_groups(rows, monitor, person)
    ]
    tolerance, broken = calibration_tolerance(rows, monitor), []
    for name, values in inputs.items():
        if (bins := _coarse_bins(values)) is None:
            continue
        faults = [
            (evidence, group, found, history)
            for group, members, history in histories
            for evidence, found in history.faults(bins[members], tolerance, _FALSE_ERROR / len(histories))
        ]
        if faults:
            _, group, found, history = max(faults, key=lambda fault: fault[0])
            span = window[(found.start <= period) & (period < found.stop)]
            is_ongoing = bool(found.stop > history.period.max())
            broken.append(BrokenInput(name, FaultKind.MOVED, [group], span.min(), span.max(), is_ongoing))
    return broken


def scores_of_one_model(rows: Sample, is_own: Bools) -> Floats:
    """What the model that scored its own rows would give all of them, from trees that imitate it."""
    scores = column(rows, "score")
    if is_own.all():
        return scores
    table = pd.concat([rows.features, rows.groups], axis=1, ignore_index=True)
    table = Features.learn(table).encode(table)
    own = np.flatnonzero(is_own)[:: 1 + is_own.sum() // _MOST_ROWS_TO_IMITATE]
    trees = xgb.train(_TREES, xgb.DMatrix(table.iloc[own], scores[own], enable_categorical=True), _ROUNDS)
    return np.asarray(trees.inplace_predict(table), np.float64)


def _by_period(weights: Floats, period: Ints) -> Floats:
    return np.asarray(weights * np.bincount(period)[period] / np.bincount(period, weights)[period])


def _coarse_bins(values: pd.Series) -> Ints | None:
    """None for an input such as the month or an interest rate, which is always on the move."""
    fine = bins_of(values)
    if fine.follows_the_clock(np.ones(len(values), bool)):
        return None
    if not fine.is_numeric or len(fine) <= _MOST_BINS:
        return np.minimum(fine.of_row, _MOST_BINS)
    return np.asarray(values.rank(pct=True, method="min").mul(_MOST_BINS).pipe(np.ceil).fillna(0), np.int64)


def _departures(counts: Floats) -> Iterator[_Departure]:
    """The stretch that differs most from the other periods, and then the like among the later ones.

    `counts` is period x bin. It takes no labels, so the tests of calibration that follow are not biased by the search.
    """
    first = 0
    while len(counts) - first > 1:
        running = np.cumsum(counts[first:], axis=0)
        last_before, last = np.triu_indices(len(running), 1)
        before, inside = running[last_before], running[last] - running[last_before]
        has_people = np.minimum(before.sum(axis=1), inside.sum(axis=1)) >= FEWEST_PEOPLE
        evidence = np.where(has_people, _chi_square(inside, running[-1] - inside), 0)
        best = int(evidence.argmax())
        if not _is_beyond_chance(evidence[best], running[-1]):
            return
        start, stop = first + last_before[best] + 1, first + last[best] + 1
        old, new = ((part[best] + 0.5) / (part[best] + 0.5).sum() for part in (before, inside))
        is_over = counts[stop:].sum(axis=0) @ np.log(old / new) > np.log(_ODDS_OF_A_REPAIR)
        yield _Departure(first, start, stop if is_over else len(counts))
        first = stop if is_over else start


def _chi_square(left: Floats, right: Floats) -> Floats:
    """Pearson's statistic, for counts along the last axis."""
    both = left + right
    share = left.sum(axis=-1) / both.sum(axis=-1)
    squares = (left - np.expand_dims(share, -1) * both) ** 2 / both.clip(1e-12)
    return np.asarray(squares.sum(axis=-1) / (share * (1 - share)).clip(1e-12))


def _is_beyond_chance(chi_square: float, counts: Floats) -> bool:
    return bool(chdtrc(max(np.count_nonzero(counts) - 1, 1), chi_square) < _FALSE_MOVE)
