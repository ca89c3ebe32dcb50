"""The expected confusion matrix and AUC of a group's rows, and the range in which the real figures should fall.

Each figure is a function of three sums over the positive rows: their weight under each decision, and their ranks.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fairmon.metrics.arrays import Bools, Floats, Ints, divide, is_first, sum_by
from fairmon.metrics.groups import Groups
from fairmon.metrics.intervals import Z95
from fairmon.metrics.means import DEFINITIONS, FN, FP, TN, TP
from fairmon.metrics.performance import MOST_UNKNOWN
from fairmon.metrics.performance.calibrator import Calibrator, Curve
from fairmon.metrics.performance.totals import SLOT_BIN, SLOT_DECISION, ScoreTotals

# The variance of the outcome rate of rows that are unlike any with a label.
_OF_UNKNOWN_ROWS = 0.25**2
# How each state's weight changes with each of the three sums.
_CHANGE = np.zeros((4, 3))
_CHANGE[[TN, FP, FN, TP], [0, 1, 0, 1]] = -1, -1, 1, 1


class _Figure(NamedTuple):
    value: Floats
    gradient: Floats  # by the three sums
    weight: Floats  # of its denominator
    decisions: list[int]  # whose rows it takes in
    binning_variance: Floats | float = 0.0


def expected_performance(
    calibrator: Calibrator, rows: ScoreTotals, groups: Groups, days: Floats, wanted: Bools, metrics: Iterable[str]
) -> Floats:
    """Value, low and high x the true entries of `wanted`, which is window x group, x metric. No label is read."""
    sums = _Sums(calibrator, rows, groups, wanted)
    window, group = np.nonzero(wanted)
    covariance = sums.covariance(group, days[window])
    found = []
    for name in metrics:
        value, gradient, weight, decisions, binning = sums.auc() if name == "auc" else sums.rate(name)
        one_row = divide(sums.weight_per_row, weight)
        # Where only some rows get a label, the figure will come from a sample of them.
        labelled_share = np.fmin.reduce(calibrator.labelled_share[decisions])
        sampling = value * (1 - value) * one_row * (divide(1, labelled_share) - 1)
        variance = np.einsum("gi,gij,gj->g", gradient, covariance, gradient) + sampling + binning
        # A rate moves in steps of one row, and an AUC in far smaller ones.
        margin = Z95 * np.sqrt(variance.clip(0)) + one_row / (10 if name == "auc" else 2)
        unknown, total = (each[:, decisions].sum(axis=1) for each in (sums.unknown_by_decision, sums.by_decision))
        is_known = (unknown <= MOST_UNKNOWN * total) & ~np.isnan(margin)
        found.append(np.where(is_known, [value, value - margin, value + margin], np.nan).clip(0, 1))
    return np.stack(found, axis=-1)


class _Sums:
    """For each wanted window and group, by slot."""

    def __init__(self, calibrator: Calibrator, rows: ScoreTotals, groups: Groups, wanted: Bools) -> None:
        is_used = np.bincount(rows.slot, minlength=len(SLOT_BIN)) > 0
        self._calibrator, self._slots = calibrator, np.flatnonzero(is_used)
        shape = int(wanted.sum()), len(self._slots)
        numbers = np.where(wanted, np.cumsum(wanted).reshape(wanted.shape) - 1, -1)
        place = numbers[rows.window, groups.of_cell[:, rows.cell]]
        entry = np.nonzero(place >= 0)[1]
        index = place[place >= 0] * shape[1] + (np.cumsum(is_used) - 1)[rows.slot[entry]]

        def total(per_weight: Floats | Bools | float) -> Floats:
            return sum_by(index, (rows.weight * per_weight)[entry], shape[0] * shape[1]).reshape(shape)

        chance = calibrator.chance(rows.cell, rows.slot)
        self._weight, self._positive, self._information = total(1.0), total(chance), total(chance * (1 - chance))
        self._noise = total(chance * (1 - chance) * rows.weight_per_effective_row)
        self._unknown = total(~(calibrator.is_slot_known[rows.slot] & calibrator.is_cell_known[rows.cell]))
        self.weight_per_row = divide(self._noise.sum(axis=1), self._information.sum(axis=1))
        self._of_decision = np.eye(2)[SLOT_DECISION[self._slots]]
        self.by_decision, self.unknown_by_decision = self._weight @ self._of_decision, self._unknown @ self._of_decision
        self._starts_bin = is_first(SLOT_BIN[self._slots])
        in_bin = self._by_bin(self._weight)
        self._rank = (np.cumsum(in_bin, axis=1) - in_bin / 2)[:, np.cumsum(self._starts_bin) - 1]

    def _by_bin(self, values: Floats) -> Floats:
        return np.add.reduceat(values, np.flatnonzero(self._starts_bin), axis=1)

    def covariance(self, group: Ints, day: Floats) -> Floats:
        """Of the three sums: from the outcomes' noise, the calibrator's errors, and how windows vary."""
        calibrator, slots = self._calibrator, self._slots
        loading = np.stack(np.broadcast_arrays(*self._of_decision.T, self._rank), axis=1)

        def through(change: Floats, covariance: Floats) -> Floats:
            return np.asarray(change @ covariance @ change.swapaxes(1, 2))

        by_log_odds = loading * self._information[:, None]
        varying = calibrator.variation.on(day, group)
        of_terms = calibrator.effect_covariance[group] + varying[:, :, None] * np.eye(varying.shape[1])
        return np.asarray(
            (loading * self._noise[:, None]) @ loading.swapaxes(1, 2)
            + through(by_log_odds, calibrator.curve.covariance[np.ix_(slots, slots)])
            + through(by_log_odds @ calibrator.terms[slots], of_terms)
            + through((loading * self._unknown[:, None]) @ self._of_decision, _OF_UNKNOWN_ROWS * np.eye(2))
        )

    def rate(self, name: str) -> _Figure:
        _, counted, over = DEFINITIONS[name]
        positive = self._positive @ self._of_decision
        states = np.hstack([self.by_decision - positive, positive])
        weight = states[:, over].sum(axis=1)
        value = divide(states[:, counted].sum(axis=1), weight)
        gradient = divide(_CHANGE[counted].sum(axis=0) - value[:, None] * _CHANGE[over].sum(axis=0), weight[:, None])
        return _Figure(value, gradient, weight, sorted({state % 2 for state in over}))

    def auc(self) -> _Figure:
        positive, negative = self._positive.sum(axis=1), (self._weight - self._positive).sum(axis=1)
        with_itself = self._noise.sum(axis=1)
        pairs = positive * negative - with_itself
        tied = self._by_bin(self._positive) * self._by_bin(self._weight - self._positive)
        # If log odds rise by r across a bin, its positive rows outrank its negative ones with chance 1/2 + r/6.
        within_bins = divide(tied @ _rise(self._calibrator.curve)[SLOT_BIN[self._slots[self._starts_bin]]] / 6, pairs)
        outranking = (self._positive * self._rank).sum(axis=1) - (positive**2 + with_itself) / 2
        value = (divide(outranking, pairs) + within_bins).clip(0, 1)
        by_positive = -positive - value * (negative - positive)
        gradient = divide(np.column_stack([by_positive, by_positive, np.ones(len(value))]), pairs[:, None])
        return _Figure(value, gradient, np.minimum(positive, negative), [0, 1], (within_bins / 2) ** 2)


def _rise(curve: Curve) -> Floats:
    """Of the log odds, across each bin. Beside an empty bin it is 0, since scores such as deciles tie within theirs."""
    information = curve.information.reshape(-1, 2)
    log_odds = divide((information * curve.log_odds.reshape(-1, 2)).sum(axis=1), information.sum(axis=1))
    return np.nan_to_num(np.gradient(log_odds))
