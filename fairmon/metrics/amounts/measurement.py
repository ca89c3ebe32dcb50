"""From sums of amounts to a measurement. Rates come from the rows' states, as they do for a binary model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Protocol

import numpy as np

from fairmon.metrics.amounts.scale import AmountScale
from fairmon.metrics.amounts.spread import Spread
from fairmon.metrics.amounts.summary import Amounts
from fairmon.metrics.amounts.totals import AmountTotals
from fairmon.metrics.arrays import Floats, Ints, divide
from fairmon.metrics.curves import Curves
from fairmon.metrics.groups import Groups
from fairmon.metrics.kernel import Calibration, Measurement, Passes
from fairmon.metrics.means import Mean, means_of
from fairmon.metrics.people import allowing_for_people
from fairmon.metrics.totals import Totals, residual_path

# Each mean of amounts, and its name in `AmountTotals` and `Amounts`.
AMOUNT_MEANS = {"mean_score": "scores", "mean_label": "labels", "residual": "residuals", "mae": "errors"}


class AmountPasses(Passes, Protocol):
    def amount_totals(self, scale: AmountScale) -> AmountTotals: ...

    def residual_walks(self) -> Floats:
        """See curves.py."""


def measure_amounts(passes: AmountPasses, groups: Groups, rejected_per_cell: Ints, scale: AmountScale) -> Measurement:
    totals, by_cell = passes.totals(probabilities=False), passes.amount_totals(scale)
    means, sums = means_of(groups.total(totals.count), groups.total(totals.moments)), by_cell.map(groups.total)
    totals = replace(totals, bins=by_cell.bins, histogram=by_cell.bin_all_weight)
    rejected, walks = groups.total(rejected_per_cell), passes.residual_walks()
    measured = from_amount_sums(groups, means, totals, rejected, sums, scale, walks=walks)
    if (by_person := passes.person_sums(measured.means, probabilities=False)) is None:
        return measured
    # A 0/1 outcome with this kurtosis has this variance, which says how many events its people are worth.
    kurtosis = {name: getattr(measured.amounts, field).kurtosis[groups.whole] for name, field in AMOUNT_MEANS.items()}
    means = allowing_for_people(measured.means, by_person, {name: 1 / (k + 3) for name, k in kurtosis.items()})
    inflation = {name: means[name].inflation for name in AMOUNT_MEANS}
    return from_amount_sums(groups, means, totals, rejected, sums, scale, inflation, walks)


def from_amount_sums(
    groups: Groups,
    rates: Mapping[str, Mean],
    totals: Totals,
    rejected: Ints,
    sums: AmountTotals,
    scale: AmountScale,
    inflation: Mapping[str, Floats] | None = None,
    walks: Floats | None = None,
) -> Measurement:
    """`rates` are from `means_of`, `totals` are by cell and the rest by group. `inflation` is by AMOUNT_MEANS.

    Without the exact `walks` (see curves.py), ECCE is taken at the edges of the score bins, which is a lower bound.
    """
    means, spreads = dict(rates), {}
    for name, field in AMOUNT_MEANS.items():
        over = rates["selection_rate" if name == "mean_score" else "base_rate"]
        repeats = over.inflation if inflation is None else inflation[name]
        spreads[field] = spread = Spread.of(getattr(sums, field), scale.unit, repeats)
        value = spread.mean + (scale.origin if name in ("mean_score", "mean_label") else 0)
        means[name] = replace(over, value=value, row_variance=spread.error**2 / repeats, inflation=repeats)
    residual = means["residual"]
    if walks is None:
        path = residual_path(sums.bin_weight, sums.bin_label, sums.bin_score) * scale.unit
        lowest, highest = path.min(axis=1), path.max(axis=1)
    else:
        lowest, highest = divide(walks[:2], residual.weight)
    undefined = np.full(len(groups), np.nan)
    curves = Curves(highest - lowest, np.maximum(highest, -lowest), undefined, undefined, undefined, undefined)
    return Measurement(
        groups=groups,
        means=means,
        auc=undefined,
        calibration=Calibration(curves, sums.bins, residual, residual.row_variance),
        rejected=rejected,
        totals=totals,
        amounts=Amounts(scale, sums, **spreads, adjusted=None),
    )
