"""Sums of amounts, which add up from cells to groups and from windows to periods."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace

import numpy as np

from fairmon.metrics.amounts.scale import AmountScale
from fairmon.metrics.arrays import BLOCK, Floats, Ints, in_parallel, sum_by
from fairmon.metrics.rows import UNLABELLED, Rows
from fairmon.metrics.totals import BINS, Additive, strata_in_block

# The sums that are kept of a quantity x, in this order.
POWERS = ("w", "w x", "w x²", "w x³", "w x⁴", "w²", "w² x", "w² x²")


@dataclass(frozen=True)
class AmountTotals(Additive):
    """For any array of cells, groups or windows. Everything is in the scale's terms.

    A residual r is the label less the score. Only `scores` and `bin_all_weight` cover unlabelled rows.
    """

    # The last axis has the POWERS.
    scores: Floats
    labels: Floats
    residuals: Floats
    errors: Floats  # of |r|
    # The last axis has the score bins.
    bin_all_weight: Floats
    bin_weight: Floats
    bin_label: Floats  # the sum of w y
    bin_score: Floats  # the sum of w s
    bin_residual_squares: Floats  # the sum of (w r)²
    bin_residual_cubes: Floats  # the sum of (w r)³

    @property
    def columns(self) -> dict[str, Floats]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @property
    def bins(self) -> Floats:
        """As `Totals.bins`."""
        return np.stack([self.bin_weight, self.bin_label, self.bin_score], axis=-1)

    def map(self, change: Callable[[Floats], Floats]) -> "AmountTotals":
        """With the same change to each field's leading axes, such as `groups.total`."""
        return AmountTotals(**{name: change(values) for name, values in self.columns.items()})

    def with_labels_of(self, mature: "AmountTotals") -> "AmountTotals":
        """Rows outside `mature` keep their score and lose their label."""
        return replace(mature, scores=self.scores, bin_all_weight=self.bin_all_weight)


AMOUNT_LENGTHS = {each.name: BINS if each.name.startswith("bin_") else len(POWERS) for each in fields(AmountTotals)}


def amount_totals(rows: Rows, n_cells: int, scale: AmountScale) -> AmountTotals:
    """For each cell."""

    def block_sums(begin: int) -> tuple[Ints, dict[str, Floats]]:
        own = slice(begin, min(begin + BLOCK, len(rows.score)))
        strata, starts, lengths = strata_in_block(rows, own)
        scores, weights = rows.score[own], None if rows.weight is None else rows.weight[own]
        index = scale.bin_of(scores) + np.repeat(np.arange(len(starts)) * BINS, lengths)

        def binned(values: Floats | None) -> Floats:
            return np.bincount(index, values, len(starts) * BINS).reshape(-1, BINS).astype(np.float64)

        def weighted(values: Floats) -> Floats:
            return values if weights is None else values * weights

        scaled = scale.scaled(scores)
        found = {"scores": _power_sums(scaled, weights, starts), "bin_all_weight": binned(weights)}
        if rows.amount is not None:
            labels, residuals = scale.scaled(rows.amount[own]), (rows.amount[own] - scores) * (1 / scale.unit)
            squares = np.square(weighted(residuals))
            of_labelled = {
                "labels": _power_sums(labels, weights, starts),
                "residuals": _power_sums(residuals, weights, starts),
                "errors": _power_sums(np.abs(residuals), weights, starts),
                "bin_weight": found["bin_all_weight"],
                "bin_label": binned(weighted(labels)),
                "bin_score": binned(weighted(scaled)),
                "bin_residual_squares": binned(squares),
                "bin_residual_cubes": binned(squares * weighted(residuals)),
            }
            is_labelled = rows.label[strata, None] != UNLABELLED
            found |= {name: np.where(is_labelled, sums, 0) for name, sums in of_labelled.items()}
        cells, cell = np.unique(rows.cell[strata], return_inverse=True)
        return cells, {name: sum_by(cell, sums, len(cells)) for name, sums in found.items()}

    totals = {name: np.zeros((n_cells, length)) for name, length in AMOUNT_LENGTHS.items()}
    for cells, found in in_parallel(block_sums, range(0, len(rows.score), BLOCK), len(rows.score)):
        for name, sums in found.items():
            totals[name][cells] += sums
    return AmountTotals(**totals)


def _power_sums(values: Floats, weights: Floats | None, starts: Ints) -> Floats:
    """Stratum x POWERS."""

    def rising(first: Floats | None, count: int) -> list[Floats]:
        sums = [np.diff(starts, append=len(values)) * 1.0 if first is None else np.add.reduceat(first, starts)]
        term = values.copy() if first is None else first * values
        for _ in range(count - 2):
            sums.append(np.add.reduceat(term, starts))
            term *= values
        return [*sums, np.add.reduceat(term, starts)]

    once = rising(weights, 5)
    return np.stack([*once, *(once[:3] if weights is None else rising(weights * weights, 3))], axis=1)
