"""Weights by window, cell, score bin and decision, which is all that an estimate needs of the rows."""

from dataclasses import dataclass, fields

import numpy as np

from fairmon.metrics.arrays import Bools, Floats, Ints

# Bins are even in a score's position: its log odds, or for a raw score, a like measure of its distance from the mean.
BIN_WIDTH, BINS = 0.2, 140
# A slot is 2 * bin + decision.
SLOT_BIN, SLOT_DECISION = np.divmod(np.arange(2 * BINS), 2)
SLOT_POSITION: Floats = (SLOT_BIN - (BINS - 1) / 2) * BIN_WIDTH


@dataclass(frozen=True)
class ScoreTotals:
    """One entry for each window, cell and slot that has rows."""

    window: Ints
    cell: Ints
    slot: Ints
    weight: Floats
    labelled: Floats  # the weight of rows with a label
    positive: Floats
    weight_per_effective_row: Floats  # in its window and cell: 1 without weights, if nobody has two rows

    def only(self, where: Bools | slice) -> "ScoreTotals":
        return ScoreTotals(*(getattr(self, field.name)[where] for field in fields(self)))
