"""What amounts add to a measurement."""

from dataclasses import dataclass

from fairmon.metrics.amounts.scale import AmountScale
from fairmon.metrics.amounts.spread import Spread
from fairmon.metrics.amounts.totals import AmountTotals
from fairmon.metrics.controls.sums import Adjusted


@dataclass(frozen=True)
class Amounts:
    """For each group."""

    scale: AmountScale
    totals: AmountTotals
    scores: Spread
    labels: Spread
    residuals: Spread  # label less score
    errors: Spread  # absolute ones
    adjusted: Adjusted | None = None  # if there are controls
