"""The expected confusion matrix and AUC of a group's rows, and the range in which the real figures should fall.

Each figure is a function of three sums over the positive rows: their weight under each decision, and their ranks.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fairmon.metrics.arrays import Bools, Floats, divide, is_first, sum_by
from fairmon.metrics.groups import Groups
from fairmon.metrics.intervals import Z95
from fairmon.metrics.means import DEFINITIONS, FN, FP, TN, TP
from fairmon.metrics.performance import MOST_UNKNOWN
from fairmon.metrics.performance.calibrator import CLEAR, Calibrator
from fairmon.metrics.performance.totals import SLOT_BIN, SLOT_DECISION, ScoreTotals

# The variance of the outcome rate of rows that are unlike any with a label.
_OF_UNKNOWN_ROWS = 0.25**2
# A standard deviation in log odds, for each unit of AUC that the bins hide.
_PER_HIDDEN_AUC = 2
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
    calibrator: Calibrator,
    rows: ScoreTotals,
    groups: Groups,
    days: Floats,
    wanted: Bools,
    metrics: Iterable[str],
    *,
    within_bins: float = 0.0,
    reweighted: bool = False,
) -> Floats:
    """Value, low and high x the true entries of `wanted`, which is window x group, x metric. No label is read.

    `within_bins` is from `order_within_bins`. If `reweighted`, real figures will stand for the rows without labels too.
    """
    sums = _Sums(calibrator, rows, groups, wanted, within_bins, reweighted=reweighted)
    covariance = sums.covariance(days)
    found = []
    for name in metrics:
        value, gradient, weight, decisions, binning = sums.auc() if name == "auc" else sums.rate(name)
        # Where only some rows get a label, the figure will come from a sample of them.
        labelled_share = np.fmin.reduce(sums.labelled_share[:, decisions], axis=1)
        one_row = divide(sums.weight_per_row, weight * labelled_share)
        sampling = value * (1 - value) * one_row * (1 - labelled_share)
        variance = np.einsum("gi,gij,gj->g", gradient, covariance, gradient) + sampling + binning
        # A rate moves in steps of one row, and an AUC in far smaller ones.
        margin = Z95 * np.sqrt(variance.clip(0)) + one_row / (10 if name == "auc" else 2)
        unknown, total = (each[:, decisions].sum(axis=1) for each in (sums.unknown_by_decision, sums.every_row))
        is_known = (unknown <= MOST_UNKNOWN * total) & ~np.isnan(margin)
        found.append(np.where(is_known, [value, value - margin, value + margin], np.nan).clip(0, 1))
    return np.stack(found, axis=-1)


class _Sums:
    """For each wanted window and group, by slot. A row counts as much as it should in the real figure."""

    def __init__(
        self,
        calibrator: Calibrator,
        rows: ScoreTotals,
        groups: Groups,
        wanted: Bools,
        within_bins: float,
        *,
        reweighted: bool,
    ) -> None:
        self._window, self._group = np.nonzero(wanted)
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
        labelled = calibrator.labelling.chance(rows.cell, rows.slot)
        counted = 1.0 if reweighted else labelled
        information, per_row = counted * chance * (1 - chance), counted * rows.weight_per_effective_row
        self._weight, self._positive, self._information = total(counted), total(counted * chance), total(information)
        self._noise = total(information * per_row)
        self._unknown = total(~(calibrator.is_slot_known[rows.slot] & calibrator.is_cell_known[rows.cell]))
        self.weight_per_row = divide(self._noise.sum(axis=1), self._information.sum(axis=1))
        self._of_decision = np.eye(2)[SLOT_DECISION[self._slots]]
        self._by_decision = self._weight @ self._of_decision
        self.every_row, self.unknown_by_decision = total(1.0) @ self._of_decision, self._unknown @ self._of_decision
        self.labelled_share = divide(total(labelled) @ self._of_decision, self.every_row)
        self._starts_bin = is_first(SLOT_BIN[self._slots])
        in_bin = self._by_bin(self._weight)
        self._rank = (np.cumsum(in_bin, axis=1) - in_bin / 2)[:, np.cumsum(self._starts_bin) - 1]
        positive, negative = self._by_bin(self._positive), self._by_bin(self._weight - self._positive)
        tied = divide((positive * negative).sum(axis=1), positive.sum(axis=1) * negative.sum(axis=1))
        self._hidden_auc = within_bins * np.nan_to_num(tied)
        self._of_new_decisions = np.zeros(len(tied))
        if (lean := counted * calibrator.lean(rows.cell, rows.slot)).any():
            noise = total(lean**2 * rows.weight_per_effective_row).sum(axis=1)
            clear = (total(lean).sum(axis=1) ** 2 - CLEAR * noise).clip(0)
            own = np.nan_to_num(divide(clear, self._information.sum(axis=1) ** 2))
            # A small group cannot show by itself what everyone, the window's first group, does.
            self._of_new_decisions = np.maximum(own, own[np.searchsorted(self._window, self._window)])

    def _by_bin(self, values: Floats) -> Floats:
        return np.add.reduceat(values, np.flatnonzero(self._starts_bin), axis=1)

    def covariance(self, days: Floats) -> Floats:
        """Of the three sums: from the outcomes' noise, the calibrator's errors, and how windows vary."""
        calibrator, slots, group = self._calibrator, self._slots, self._group
        loading = np.stack(np.broadcast_arrays(*self._of_decision.T, self._rank), axis=1)

        def through(change: Floats, covariance: Floats) -> Floats:
            return np.asarray(change @ covariance @ change.swapaxes(1, 2))

        by_log_odds = loading * self._information[:, None]
        varying = calibrator.variation.on(days[self._window], group)
        # Each decision's log odds move if decisions are made in a new way, or if scores move within their bins.
        unseen = (self._of_new_decisions + (_PER_HIDDEN_AUC * self._hidden_auc) ** 2)[:, None, None]
        of_terms = calibrator.effect_covariance[group] + varying[:, :, None] * np.eye(varying.shape[1])
        return np.asarray(
            (loading * self._noise[:, None]) @ loading.swapaxes(1, 2)
            + through(by_log_odds, calibrator.curve.covariance[np.ix_(slots, slots)])
            + through(by_log_odds @ calibrator.terms[slots], of_terms)
            + through(by_log_odds @ self._of_decision, unseen * np.eye(2))
            + through((loading * self._unknown[:, None]) @ self._of_decision, _OF_UNKNOWN_ROWS * np.eye(2))
        )

    def rate(self, name: str) -> _Figure:
        _, counted, over = DEFINITIONS[name]
        positive = self._positive @ self._of_decision
        states = np.hstack([self._by_decision - positive, positive])
        weight = states[:, over].sum(axis=1)
        value = divide(states[:, counted].sum(axis=1), weight)
        gradient = divide(_CHANGE[counted].sum(axis=0) - value[:, None] * _CHANGE[over].sum(axis=0), weight[:, None])
        return _Figure(value, gradient, weight, sorted({state % 2 for state in over}))

    def auc(self) -> _Figure:
        positive, negative = self._positive.sum(axis=1), (self._weight - self._positive).sum(axis=1)
        with_itself = self._noise.sum(axis=1)
        pairs = positive * negative - with_itself
        outranking = (self._positive * self._rank).sum(axis=1) - (positive**2 + with_itself) / 2
        value = (divide(outranking, pairs) + self._hidden_auc).clip(0, 1)
        by_positive = -positive - value * (negative - positive)
        gradient = divide(np.column_stack([by_positive, by_positive, np.ones(len(value))]), pairs[:, None])
        return _Figure(value, gradient, np.minimum(positive, negative), [0, 1], (self._hidden_auc / 2) ** 2)
