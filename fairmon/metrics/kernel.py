"""The one kernel: rows by group in, exact statistics and score-bin totals out."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from fairmon.metrics.arrays import Floats, Ints, divide
from fairmon.metrics.curves import Curves, group_curves
from fairmon.metrics.groups import Groups
from fairmon.metrics.means import LABELLED, Mean, group_means
from fairmon.metrics.raw_scores import pooled_outcome_rates, ranked
from fairmon.metrics.rows import UNLABELLED, Rows
from fairmon.metrics.totals import QUANTITIES, Totals, cell_totals


@dataclass(frozen=True)
class Calibration:
    """How each group's outcomes depart from the probabilities given to it."""

    curves: Curves
    bins: Floats  # group x bin x (weight, positive weight, sum of w s)
    residual: Mean
    forecast_variance: Floats  # sum of w² s (1 - s), over the squared total weight
    brier: Floats

    @property
    def squared_residuals(self) -> Floats:
        """The sum of w² (y - s)², over the squared total weight."""
        return self.residual.row_variance + self.residual.value**2 * self.residual.share_squares

    @property
    def weight_scale(self) -> Floats:
        """The weight that is worth one independent row. It is larger where heavy rows have large residuals."""
        per_row = np.fmax(self.residual.share_squares, divide(self.squared_residuals, self.brier))
        return self.residual.weight * per_row

    @property
    def null_sigma(self) -> Floats:
        """The noise scale of ECCE under perfect calibration."""
        return np.sqrt(self.forecast_variance * self.residual.inflation)

    def sigma(self, tolerance: Floats | float) -> Floats:
        """The noise scale of ECCE when the truth may be off by `tolerance`."""
        expected = self.forecast_variance + tolerance * self.residual.share_squares
        return np.sqrt(np.maximum(self.squared_residuals, expected) * self.residual.inflation)


@dataclass(frozen=True)
class Measurement:
    groups: Groups
    means: dict[str, Mean]
    auc: Floats
    calibration: Calibration  # for raw scores: against everyone's outcome rate at the same score
    rejected: Ints
    totals: Totals  # for each cell

    @property
    def n_rows(self) -> Ints:
        return self.means["selection_rate"].count

    def unlabelled_share(self, decision: int | None = None) -> Floats:
        """Of each group's weight, or of the weight that got one decision."""
        weight = self.groups.total(self.totals.moments[:, :, 0, 0]).reshape(len(self.groups), -1, 2)
        weight = weight.sum(axis=2) if decision is None else weight[:, :, decision]
        return divide(weight[:, UNLABELLED], weight.sum(axis=1))

    def without(self, names: Iterable[str]) -> "Measurement":
        """The same, with these means undefined."""
        nothing, undefined = np.zeros(len(self.groups), np.int64), np.full(len(self.groups), np.nan)
        blank = Mean(undefined, nothing, nothing * 0.0, undefined, undefined, nothing + 1.0, nothing)
        return replace(self, means=self.means | dict.fromkeys(names, blank))


def measure(rows: Rows, groups: Groups, rejected_per_cell: Ints, *, probabilities: bool) -> Measurement:
    totals = cell_totals(rows, groups.of_cell.shape[1], probabilities)
    moments = groups.total(totals.moments)
    means = group_means(rows, groups, groups.total(totals.count), moments, probabilities)
    if probabilities:
        _, score_sum, score_squares = moments[:, LABELLED, QUANTITIES.index("score")].sum(axis=1).T
        variance = divide(np.maximum(score_sum - score_squares, 0), means["base_rate"].weight ** 2)
        curves = group_curves(rows, groups)
        calibration = Calibration(curves, groups.total(totals.bins), means["residual"], variance, means["brier"].value)
    else:
        curves = group_curves(ranked(rows), groups)
        pooled = pooled_outcome_rates(rows, groups.part[groups.of_cell[0]])
        calibration = measure(pooled, groups, rejected_per_cell, probabilities=True).calibration
    base_rate = means["base_rate"].value
    return Measurement(
        groups=groups,
        means=means,
        auc=np.where((base_rate > 0) & (base_rate < 1), curves.auc, np.nan),
        calibration=calibration,
        rejected=groups.total(rejected_per_cell),
        totals=totals,
    )
