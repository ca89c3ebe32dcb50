"""What the gate does differently for amounts, whose noise follows from no formula and is often skewed."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from fairmon.auditing.arrays import GroupedRows
from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.metrics.amounts.spread import Spread, Tail, tail_margin
from fairmon.metrics.arrays import Bools, Floats, Ints
from fairmon.metrics.groups import FEWEST_PEOPLE
from fairmon.metrics.kernel import Measurement
from fairmon.metrics.tolerance import DEFAULT_SHARE_OF_DEVIATION
from fairmon.registry.retraining.comparison import ScoreComparison
from fairmon.registry.retraining.paired import MetricChange, PairedScores, auc_change
from fairmon.registry.retraining.rows import effective_people, n_uncommon

_MOST_BINS, _ROWS_PER_BIN = 10, 200


@dataclass(frozen=True)
class PairedAmounts(PairedScores):
    """Some rows, with what everyone's rows say about amounts that these may not have shown yet."""

    expected_squares: Floats  # everyone's mean squared residual, at each row's score
    jump: float  # the size of everyone's rare large residuals, in standard deviations
    n_uncommon: int  # of everyone's amounts

    @classmethod
    def of_everyone(cls, pairs: PairedScores) -> "PairedAmounts":
        middle = (pairs.before + pairs.after) / 2
        n_bins = int(np.clip(n_uncommon(pairs.labels) // _ROWS_PER_BIN, 1, _MOST_BINS))
        bins = pd.factorize(np.searchsorted(np.quantile(middle, np.arange(1, n_bins) / n_bins), middle))[0]
        squares = np.bincount(bins, (pairs.labels - middle) ** 2) / np.bincount(bins)
        noise = squares[bins], _jump(pairs.labels - middle, pairs.weights), n_uncommon(pairs.labels)
        return cls(pairs.labels, pairs.before, pairs.after, pairs.weights, pairs.person, *noise)

    @property
    def are_enough(self) -> bool:
        return min(self.n_people, self.n_uncommon) >= FEWEST_PEOPLE

    @property
    def variance(self) -> Floats:
        return self.expected_squares

    @property
    def unit(self) -> float:
        return float(np.sqrt(self.variance.mean())) or 1.0

    @cached_property
    def _tail(self) -> Tail:
        """In standard errors."""
        size = np.array([effective_people(self.person, self.weights)])
        jump = max(self.jump, _jump(self.labels - (self.before + self.after) / 2, self.weights))
        return Tail(np.sqrt(size), np.array([jump]), size)

    def widened(self, z: float) -> float:
        """The standard errors that are as sure as `z` of them would be for normal amounts, as in an audit."""
        return float(tail_margin(np.ones(1), self._tail.unseen(z), z)[0])

    def discounted(self, z: float) -> float:
        return float(brentq(lambda worth: self.widened(worth) - z, 0, z)) if 0 < z < np.inf else z


@dataclass(frozen=True)
class ErrorChange(MetricChange):
    """Less is better, and the limit is a share of the former error."""

    @property
    def loss(self) -> float:
        return self.after - self.before

    def allowed(self, limit: float) -> float:
        return limit * self.before


def rmse_change(pairs: PairedAmounts, z: float) -> ErrorChange:
    """Squared error is least at the mean. Absolute error is least at the median, and would punish a repair."""
    share, move = pairs.weights / pairs.weights.sum(), pairs.after - pairs.before
    old, new = ((pairs.labels - scores) ** 2 for scores in (pairs.before, pairs.after))
    by_person = np.bincount(pairs.person, share * (new - old - share @ (new - old)))
    error = np.sqrt(max(by_person @ by_person, (2 * share * move) ** 2 @ pairs.variance))
    before, after = float(np.sqrt(share @ old)), float(np.sqrt(share @ new))
    return ErrorChange(before, after, pairs.widened(z) * float(error) / (before + after or 1))


@dataclass(frozen=True)
class AmountComparison(ScoreComparison):
    """Its AUC is for telling the amounts above the average from the others."""

    mean_outcome: ClassVar[str] = "mean_label"

    @cached_property
    def _everyone(self) -> PairedAmounts:
        return PairedAmounts.of_everyone(super().pairs(self.labelled))

    def pairs(self, among: Bools) -> PairedAmounts:
        squares = self._everyone.expected_squares[among[self.labelled]]
        return replace(self._everyone, **vars(super().pairs(among)), expected_squares=squares)

    def audited(self, rows: GroupedRows, scores: Floats, decisions: Ints) -> tuple[Measurement, Judgement]:
        measured, judgement = super().audited(rows, scores, decisions)
        auc = replace(rows, label=_is_above_average(rows.label, rows.weight)).auc(scores)
        return measured, replace(judgement, metrics=judgement.metrics | {"auc": auc})

    def performance(self, z: float) -> dict[str, MetricChange]:
        everyone = self._everyone
        ranked = replace(everyone, labels=_is_above_average(everyone.labels, everyone.weights))
        return {"rmse": rmse_change(everyone, z), "auc": auc_change(ranked, z)}

    @property
    def usual_tolerance(self) -> float:
        amounts = self.audit[0].amounts
        assert amounts
        return DEFAULT_SHARE_OF_DEVIATION * float(amounts.labels.deviation[0])


def _is_above_average(amounts: Floats, weights: Floats | None) -> Floats:
    known = ~np.isnan(amounts)
    average = np.average(amounts[known], weights=None if weights is None else weights[known])
    return np.where(known, amounts > average, np.nan)


def _jump(residuals: Floats, weights: Floats) -> float:
    """On the side of the longer tail."""
    powers = (residuals / (np.abs(residuals).max() or 1)) ** np.arange(5)[:, None]
    spread = Spread.of(np.append(powers @ weights, powers[:3] @ weights**2)[None], unit=1)
    return max(float(spread.tail(np.zeros(1, np.int64), side).jump[0]) for side in (1, -1))
