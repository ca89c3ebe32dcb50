"""The one kernel: rows by group in, exact statistics and score-bin totals out."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Protocol, Self, TypeVar, cast

import numpy as np

from fairmon.metrics.amounts.curves import residual_walks, weighted_residuals
from fairmon.metrics.amounts.scale import AmountScale
from fairmon.metrics.amounts.summary import Amounts
from fairmon.metrics.amounts.totals import AmountTotals, amount_totals
from fairmon.metrics.arrays import Bools, Floats, Ints, divide
from fairmon.metrics.controls.sums import Adjusted
from fairmon.metrics.curves import Curves, group_curves
from fairmon.metrics.groups import Groups
from fairmon.metrics.means import LABELLED, Mean, means_of
from fairmon.metrics.people import allowing_for_people, person_sums
from fairmon.metrics.raw_scores import pooled_outcome_rates, ranked
from fairmon.metrics.rows import UNLABELLED, Rows, Treated
from fairmon.metrics.totals import Moments, Totals, cell_totals

Figures = TypeVar("Figures")


@dataclass(frozen=True)
class Calibration:
    """How each group's outcomes depart from the probabilities given to it."""

    curves: Curves
    bins: Floats  # group x bin x (weight, positive weight, sum of w s)
    residual: Mean
    forecast_variance: Floats  # sum of w² s (1 - s), over the squared total weight

    @property
    def squared_residuals(self) -> Floats:
        """The sum of w² (y - s)², over the squared total weight."""
        return self.residual.row_variance + self.residual.value**2 * self.residual.share_squares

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
    adjusted: Adjusted | None = None  # if there are controls
    treated: Treated | None = None  # see treatment.py
    amounts: Amounts | None = None  # for regression

    @property
    def n_rows(self) -> Ints:
        return self.means["selection_rate"].count

    @property
    def is_estimated(self) -> Bools:
        """The groups that are known only as probabilities."""
        return self.means["selection_rate"].is_estimated

    def unlabelled_share(self, decision: int | None = None) -> Floats:
        """Of each group's untreated weight, or of the weight that got one decision."""
        weight = self.groups.total(self.totals.state_weight).reshape(len(self.groups), -1, 2)
        if self.treated is not None:
            left = weight[:, UNLABELLED] - self.treated.weight
            weight[:, UNLABELLED] = np.where(left > 1e-9 * self.treated.weight, left, 0)
        weight = weight.sum(axis=2) if decision is None else weight[:, :, decision]
        return divide(weight[:, UNLABELLED], weight.sum(axis=1)).clip(0, 1)

    def without(self, names: Iterable[str]) -> "Measurement":
        """The same, with these means undefined."""
        nothing, undefined = np.zeros(len(self.groups), np.int64), np.full(len(self.groups), np.nan)
        blank = Mean(undefined, nothing, np.zeros(len(nothing)), undefined, undefined, np.ones(len(nothing)), nothing)
        return replace(self, means=self.means | dict.fromkeys(names, blank))


class Passes(Protocol):
    """The passes over rows that a measurement takes, wherever those rows are."""

    def totals(self, probabilities: bool) -> Totals: ...

    def person_sums(self, means: dict[str, Mean], probabilities: bool) -> Floats | None:
        """See people.person_sums. None if rows name no people."""

    def curves(self, probabilities: bool) -> Curves:
        """Of raw scores, only the AUC means anything."""

    def at_pooled_rates(self, family: int) -> "Passes":
        """With each score replaced by the outcome rate at that score in the row's group of this family."""


@dataclass(frozen=True)
class InMemory:
    rows: Rows
    groups: Groups

    def totals(self, probabilities: bool) -> Totals:
        return cell_totals(self.rows, self.groups.of_cell.shape[1], probabilities)

    def person_sums(self, means: dict[str, Mean], probabilities: bool) -> Floats | None:
        return None if self.rows.person is None else person_sums(self.rows, self.groups, means, probabilities)

    def curves(self, probabilities: bool) -> Curves:
        return group_curves(self.rows if probabilities else ranked(self.rows), self.groups)

    def at_pooled_rates(self, family: int) -> Self:
        (of_cell,) = self.groups.of_cell[self.groups.family[self.groups.of_cell[:, 0]] == family]
        return replace(self, rows=pooled_outcome_rates(self.rows, of_cell))

    def amount_totals(self, scale: AmountScale) -> AmountTotals:
        return amount_totals(self.rows, self.groups.of_cell.shape[1], scale)

    def residual_walks(self) -> Floats:
        if self.rows.amount is None:
            return np.zeros((3, len(self.groups)))
        return residual_walks(self.rows, weighted_residuals(self.rows), self.groups)


def _against_pooled_rates(passes: Passes, groups: Groups, rejected_per_cell: Ints) -> Calibration:
    """Each group's outcomes against those of its segment, or else everyone's, at the same raw scores."""
    family_of_whole = groups.family[groups.whole]
    found = (
        (family, measure_by(passes.at_pooled_rates(family), groups, rejected_per_cell, probabilities=True).calibration)
        for family in np.unique(family_of_whole).tolist()
    )
    _, calibration = next(found)
    for family, within in found:
        calibration = mixed(family_of_whole == family, within, calibration)
    return calibration


def mixed(where: Bools, chosen: Figures, other: Figures) -> Figures:
    """Of an array with one entry for each group, or a dataclass of such."""
    if isinstance(chosen, np.ndarray):
        return cast(Figures, np.where(where.reshape(-1, *[1] * (chosen.ndim - 1)), chosen, cast(Floats, other)))
    if chosen is None:
        return other
    return type(chosen)(**{name: mixed(where, values, vars(other)[name]) for name, values in vars(chosen).items()})


def measure(rows: Rows, groups: Groups, rejected_per_cell: Ints, *, probabilities: bool) -> Measurement:
    return measure_by(InMemory(rows, groups), groups, rejected_per_cell, probabilities=probabilities)


def measure_by(passes: Passes, groups: Groups, rejected_per_cell: Ints, *, probabilities: bool) -> Measurement:
    totals = passes.totals(probabilities)
    moments = groups.total(totals.moments)
    means = means_of(groups.total(totals.count), moments)
    if (sums := passes.person_sums(means, probabilities)) is not None:
        means = allowing_for_people(means, sums)
    curves = passes.curves(probabilities)
    if probabilities:
        scores = Moments.of(moments, "score", LABELLED)
        variance = divide(np.maximum(scores.twice_weighted - scores.squares, 0), means["base_rate"].weight ** 2)
        calibration = Calibration(curves, groups.total(totals.bins), means["residual"], variance)
    else:
        calibration = _against_pooled_rates(passes, groups, rejected_per_cell)
    base_rate = means["base_rate"].value
    return Measurement(
        groups=groups,
        means=means,
        auc=np.where((base_rate > 0) & (base_rate < 1), curves.auc, np.nan),
        calibration=calibration,
        rejected=groups.total(rejected_per_cell),
        totals=totals,
    )
