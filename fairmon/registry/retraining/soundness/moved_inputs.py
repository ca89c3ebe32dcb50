"""Inputs that have moved the scores away from the outcomes.

A rescaled or recoded input can look like any other population. It gives itself away by what it does. When people
change, their outcomes follow and the scores stay right. When outcomes drift, the inputs stay as they were. A change
of meaning moves an input, leaves the outcome rate where it was, and breaks calibration.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xgboost as xgb
from scipy.special import chdtrc

from fairmon.config import Monitor
from fairmon.ingest.sample import Sample
from fairmon.interventions.features import Features, with_ascii_categories
from fairmon.metrics import ecce
from fairmon.metrics.amounts.curves import amount_ecce
from fairmon.metrics.arrays import Bools, Floats, Ints, divide
from fairmon.metrics.fault_kinds import FaultKind
from fairmon.metrics.groups import FEWEST_PEOPLE
from fairmon.metrics.input_faults import MISSING_BIN
from fairmon.metrics.intervals import range_quantile
from fairmon.metrics.people import number_people
from fairmon.monitor.broken_inputs import BrokenInput, bins_of, largest_groups
from fairmon.registry.retraining.rows import calibration_tolerance, column, effective_people

_MOST_PERIODS, _MOST_BINS = 48, 16
# The chances of taking noise for the move that is searched for, for another input's, and for an error in any group.
_FALSE_MOVE, _SOME_MOVE, _FALSE_ERROR = 1e-4, 0.05, 0.01
_STANDARD_ERRORS = 2
_ODDS_OF_A_REPAIR = 1000
# A sudden move shows this much of its size between the periods on either side of it. Drift shows a quarter.
_AT_ONCE = 0.6
_LEAST_ARRIVAL = 0.25  # of the rows
_TREES, _ROUNDS, _MOST_ROWS_TO_IMITATE = {"objective": "reg:logistic", "max_depth": 5}, 50, 50_000


@dataclass(frozen=True)
class _InputCounts:
    """One input in one group: the rows and their summed scores, as period x bin."""

    counts: Floats
    score_sums: Floats

    def reach(self, old: range, new: range) -> float:
        """How far it can have moved the scores: each bin's change in share beyond noise, times its effect."""
        beyond_noise = np.sqrt((self._move(old, new) ** 2 - self._variances(old, new)).clip(0))
        return float(beyond_noise @ self._effects(old, new))

    def moved_at_once(self, old: range, new: range) -> bool:
        effects = np.sign(self._move(old, new)) * self._effects(old, new)
        sides = old[-1 - len(old) // 4 :], new[: 1 + len(new) // 4]
        noise = np.sqrt(self._variances(*sides) @ effects**2)
        return bool(self._move(*sides) @ effects - _STANDARD_ERRORS * noise >= _AT_ONCE * self.reach(old, new))

    def has_arrived(self, old: range, new: range) -> bool:
        """Whether it was repaired, or first logged. Its former values are then unknown."""
        return bool(self._move(old, new)[MISSING_BIN] < -_LEAST_ARRIVAL)

    def test(self, old: range, new: range, n_old: float, n_new: float) -> tuple[float, float]:
        """The chi-square and p-value of its move, with these numbers of people."""
        before, now = n_old * self._shares(old), n_new * self._shares(new)
        chi_square = float(_chi_square(before, now))
        return chi_square, _pvalue(chi_square, before + now)

    def _shares(self, periods: range) -> Floats:
        counts = self.counts[periods].sum(axis=0)
        return divide(counts, counts.sum())

    def _move(self, old: range, new: range) -> Floats:
        return self._shares(new) - self._shares(old)

    def _variances(self, old: range, new: range) -> Floats:
        """Of each bin's move."""
        return np.asarray(sum(divide(self._shares(side), self.counts[side].sum()) for side in (old, new)))

    def _effects(self, old: range, new: range) -> Floats:
        counts, sums = (table[old.start : new.stop].sum(axis=0) for table in (self.counts, self.score_sums))
        return np.asarray(np.abs(np.nan_to_num(divide(sums, counts) - sums.sum() / counts.sum())))


@dataclass(frozen=True)
class _PeriodFigures:
    n_people: float
    outcome_rate: float
    ecce: float
    noise: float


@dataclass(frozen=True)
class _GroupHistory:
    """One group's labelled rows. Weights have a mean of 1 in each period."""

    period: Ints
    scores: Floats
    labels: Floats
    weights: Floats
    person: Ints
    are_amounts: bool

    def faults(self, bins: dict[str, Ints], tolerance: float, false_error: float) -> Iterator[tuple[float, str, range]]:
        """The evidence of each move that broke calibration, with its input and periods."""
        inputs = {name: self._counts(of_row) for name, of_row in bins.items()}
        for name, own in inputs.items():
            for old, new in _departures(own.counts):
                if (reach := own.reach(old, new)) < tolerance / 4 or own.has_arrived(old, new):
                    continue
                before, now = self._figures(old), self._figures(new)
                rise, rise_noise = now.ecce - before.ecce, np.hypot(before.noise, now.noise)
                is_miscalibrated = now.ecce > max(tolerance, range_quantile(false_error) * now.noise)
                has_risen = rise > max(tolerance / 2, _STANDARD_ERRORS * rise_noise)
                is_the_cause = abs(now.outcome_rate - before.outcome_rate) < rise / 2 <= reach
                if not (is_miscalibrated and has_risen and is_the_cause):
                    continue
                tested = (old, new, before.n_people, now.n_people)
                evidence, pvalue = own.test(*tested)
                moved = [each for each in inputs.values() if each is not own and each.test(*tested)[1] < _SOME_MOVE]
                # A population that drifts does so in many inputs. One other may just be derived from this one.
                moved_alone = reach >= sum(sorted(each.reach(old, new) for each in moved)[:-1])
                if pvalue < _FALSE_MOVE and (moved_alone or own.moved_at_once(old, new)):
                    yield evidence, name, new

    def _counts(self, bins: Ints) -> _InputCounts:
        shape = (self.period.max() + 1, bins.max() + 1)
        cell = np.ravel_multi_index((self.period, bins), shape)
        sums = (np.bincount(cell, x, shape[0] * shape[1]) for x in (self.weights, self.weights * self.scores))
        return _InputCounts(*(np.asarray(table, np.float64).reshape(shape) for table in sums))

    def _figures(self, periods: range) -> _PeriodFigures:
        among = (periods.start <= self.period) & (self.period < periods.stop)
        labels, scores, weights = self.labels[among], self.scores[among], self.weights[among]
        n_people = effective_people(self.person[among], weights)
        expected = 0 * scores if self.are_amounts else scores * (1 - scores)
        variance = max(np.average(x, weights=weights) for x in (expected, (labels - scores) ** 2))
        error = (amount_ecce if self.are_amounts else ecce)(labels, scores, weights)
        outcome_rate = float(np.average(labels, weights=weights))
        return _PeriodFigures(n_people, outcome_rate, error, np.sqrt(variance / n_people))


def find_moved_inputs(rows: Sample, inputs: pd.DataFrame, scores: Floats, monitor: Monitor) -> list[BrokenInput]:
    """Each input's clearest fault in any group. `rows` are labelled and in time order. One model gave `scores`."""
    window = rows.logged["window_start"]
    index, starts = pd.factorize(window, sort=True)
    if len(starts) < 2:
        return []
    # Whole windows, joined into periods with about equal numbers of rows.
    period = pd.factorize(np.bincount(index).cumsum() * _MOST_PERIODS // (len(index) + 1))[0][index]
    labels, weights, person = column(rows, "label"), column(rows, "weight"), number_people(rows.logged["person"])
    bins = {name: found for name, values in inputs.items() if (found := _coarse_bins(values)) is not None}
    groups, tolerance = list(largest_groups(rows, monitor, person)), calibration_tolerance(rows, monitor)
    clearest: dict[str, tuple[float, BrokenInput]] = {}
    for group, k in groups:
        levelled = _by_period(weights[k], period[k])
        history = _GroupHistory(period[k], scores[k], labels[k], levelled, person[k], monitor.is_regression)
        own_bins = {name: of_row[k] for name, of_row in bins.items()}
        for evidence, name, periods in history.faults(own_bins, tolerance, _FALSE_ERROR / len(groups)):
            if name not in clearest or evidence > clearest[name][0]:
                span, is_ongoing = (
                    window[k[np.isin(history.period, periods)]],
                    bool(periods.stop > history.period.max()),
                )
                clearest[name] = (
                    evidence,
                    BrokenInput(name, FaultKind.MOVED, [group], span.min(), span.max(), is_ongoing),
                )
    return [broken for _, broken in clearest.values()]


def scores_of_one_model(rows: Sample, is_own: Bools, monitor: Monitor) -> Floats:
    """What the model that scored its own rows would give all of them, from trees that imitate it."""
    scores = column(rows, "score")
    if is_own.all():
        return scores
    table = pd.concat([rows.features, rows.groups], axis=1, ignore_index=True)
    table = with_ascii_categories(Features.learn(table).encode(table))
    own = np.flatnonzero(is_own)[:: 1 + is_own.sum() // _MOST_ROWS_TO_IMITATE]
    settings = _TREES | ({"objective": "reg:squarederror"} if monitor.is_regression else {})
    trees = xgb.train(settings, xgb.DMatrix(table.iloc[own], scores[own], enable_categorical=True), _ROUNDS)
    return np.asarray(trees.inplace_predict(table), np.float64)


def _by_period(weights: Floats, period: Ints) -> Floats:
    return np.asarray(weights * np.bincount(period)[period] / np.bincount(period, weights)[period])


def _coarse_bins(values: pd.Series) -> Ints | None:
    """None for an input such as the month or an interest rate, which is always on the move."""
    values = values.infer_objects()
    fine = bins_of(values)
    if fine.follows_the_clock(np.ones(len(values), bool)):
        return None
    if not fine.is_numeric or len(fine) <= _MOST_BINS:
        return np.minimum(fine.of_row, _MOST_BINS)
    return np.asarray(values.rank(pct=True, method="min").mul(_MOST_BINS).pipe(np.ceil).fillna(MISSING_BIN), np.int64)


def _departures(counts: Floats) -> Iterator[tuple[range, range]]:
    """The stretch that differs most from the other periods, led by those before it. Then the like among later ones.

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
        if _pvalue(evidence[best], running[-1]) >= _FALSE_MOVE:
            return
        start, stop = first + last_before[best] + 1, first + last[best] + 1
        old, new = ((part[best] + 0.5) / (part[best] + 0.5).sum() for part in (before, inside))
        is_over = counts[stop:].sum(axis=0) @ np.log(old / new) > np.log(_ODDS_OF_A_REPAIR)
        yield range(first, start), range(start, stop if is_over else len(counts))
        first = stop if is_over else start


def _chi_square(left: Floats, right: Floats) -> Floats:
    """Pearson's statistic, for counts along the last axis."""
    both = left + right
    share = left.sum(axis=-1) / both.sum(axis=-1)
    squares = (left - np.expand_dims(share, -1) * both) ** 2 / both.clip(1e-12)
    return np.asarray(squares.sum(axis=-1) / (share * (1 - share)).clip(1e-12))


def _pvalue(chi_square: float, counts: Floats) -> float:
    return float(chdtrc(max(np.count_nonzero(counts) - 1, 1), chi_square))
