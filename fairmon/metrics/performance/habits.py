"""What labelled windows show besides the chance of an outcome: who gets a label, and what the score bins hide."""

from dataclasses import dataclass

import numpy as np

from fairmon.metrics.arrays import Floats, Ints, divide, sum_by
from fairmon.metrics.performance.totals import BINS, SLOT_BIN, SLOT_DECISION, ScoreTotals

# A slot or a cell is taken to be like the rest, with the force of this many rows.
_PRIOR_ROWS = 10


@dataclass(frozen=True)
class Labelling:
    """The chance that a row ever gets a label."""

    of_slot: Floats
    cell_ratio: Floats

    @classmethod
    def fit(cls, history: ScoreTotals, n_cells: int) -> "Labelling":
        rows, labelled = (each / history.weight_per_effective_row for each in (history.weight, history.labelled))
        of_decision = divide(*(sum_by(history.slot & 1, each, 2) for each in (labelled, rows)))
        prior = np.nan_to_num(of_decision, nan=labelled.sum() / rows.sum())[SLOT_DECISION]
        of_slot = _shrunk(history.slot, labelled, rows, prior)
        return cls(of_slot, _shrunk(history.cell, labelled, rows * of_slot[history.slot], np.ones(n_cells)))

    def chance(self, cell: Ints, slot: Ints) -> Floats:
        return np.minimum(self.of_slot[slot] * self.cell_ratio[cell], 1)


def _shrunk(key: Ints, top: Floats, bottom: Floats, prior: Floats) -> Floats:
    top, bottom = (sum_by(key, each, len(prior)) for each in (top, bottom))
    return (top + _PRIOR_ROWS * prior) / (bottom + _PRIOR_ROWS)


def order_within_bins(history: ScoreTotals, real_auc: Floats) -> float:
    """How far from 1/2 the chance is that a positive row outranks a negative one of the same bin.

    It is what bins lose of each window's `real_auc`, so it is 0 where scores tie within their bins, as deciles do.
    """
    place, size = history.window * BINS + SLOT_BIN[history.slot], len(real_auc) * BINS
    positive, labelled = (sum_by(place, each, size).reshape(-1, BINS) for each in (history.positive, history.labelled))
    negative = labelled - positive
    pairs = positive.sum(axis=1) * negative.sum(axis=1)
    binned = divide((positive * (np.cumsum(negative, axis=1) - negative / 2)).sum(axis=1), pairs)
    lost, tied = real_auc - binned, divide((positive * negative).sum(axis=1), pairs)
    worth = np.where(np.isnan(lost), 0, np.sqrt(pairs.clip(0)))
    return float(np.nan_to_num(divide(np.nansum(worth * lost), np.nansum(worth * tied))).clip(-0.5, 0.5))
