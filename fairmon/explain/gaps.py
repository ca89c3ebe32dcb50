"""Differences between two sets of rows, with errors that allow for weights and repeated people."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from fairmon.explain.case import Case, Sides, Unanswerable
from fairmon.metrics.arrays import Bools, Floats, Ints, divide
from fairmon.metrics.intervals import Z95

# The chance that one analysis reports something where there is nothing.
FALSE_FINDS = 0.01
_ROWS_PER_STRATUM, _MOST_STRATA = 25, 100


def critical(tests: int = 1) -> float:
    """How many standard errors make a finding, among this many tests."""
    return float(-ndtri(FALSE_FINDS / 2 / max(tests, 1)))


def standard_error(terms: Floats, person: Ints) -> float:
    """Of a sum of centred terms. Repeated people never make it smaller."""
    return float(np.sqrt(max(float(np.sum(np.bincount(person, terms) ** 2)), float(terms @ terms))))


@dataclass(frozen=True)
class Gap:
    own: float
    other: float
    error: float
    margins: tuple[float, float] | None = None  # to the 95% limits below and above, where skew makes them differ

    @property
    def value(self) -> float:
        return self.own - self.other

    @property
    def limits(self) -> dict[str, float]:
        below, above = self.margins or (Z95 * self.error, Z95 * self.error)
        return {"ci_low": self.value - below, "ci_high": self.value + above}

    @property
    def widest_error(self) -> float:
        """`error` is for a claim that the gap is far from 0. This is for a claim in either direction."""
        return max(self.error, max(self.margins) / Z95) if self.margins else self.error

    def stands_out(self, tests: int, least: float) -> bool:
        """Beyond chance, and large enough to matter."""
        return abs(self.value) > max(critical(tests) * self.error, least)


@dataclass(frozen=True)
class Matched:
    """The other side, reweighted to have the own side's share of each stratum. Rows with no match weigh nothing."""

    case: Case
    stratum: Ints
    own: Floats
    other: Floats
    coverage: float  # the share of the own side that has a match

    @classmethod
    def on(cls, case: Case, sides: Sides, stratum: Ints) -> "Matched":
        """Rows in stratum -1 are left out."""
        own, other = (case.weight * (side & (stratum >= 0)) for side in (sides.own, sides.other))
        stratum = np.maximum(stratum, 0)
        own_mass, other_mass = np.bincount(stratum, own), np.bincount(stratum, other)
        own = own * (other_mass > 0)[stratum]
        other = other * np.nan_to_num(divide(own_mass, other_mass))[stratum]
        if not case.has_enough(own > 0, other > 0):
            raise Unanswerable(f"{sides.name} and {sides.other_name} have too few scores in common")
        return cls(case, stratum, own, other, float(own.sum() / case.weight[sides.own].sum()))

    def gap(self, values: Floats, within: Bools | None = None) -> Gap:
        rows = np.flatnonzero((self.own + self.other > 0) & (True if within is None else within))
        values, stratum, weight = values[rows], self.stratum[rows], self.case.weight[rows]
        own, other = (side[rows] / side[rows].sum() for side in (self.own, self.other))
        pooled = divide(np.bincount(stratum, weight * values), np.bincount(stratum, weight))
        deviation = values - pooled[stratum]
        spread = divide(np.bincount(stratum, weight * deviation**2), np.bincount(stratum, weight))[stratum]
        # Each stratum's mean uses up one row. A small side with no events has the spread of both sides together.
        size = np.bincount(stratum)[stratum]
        factor = (own - other) * np.sqrt(size / (size - 1))
        observed = standard_error(factor * deviation, self.case.person[rows])
        return Gap(float(own @ values), float(other @ values), max(observed, float(np.sqrt(factor**2 @ spread))))


def plain_gap(case: Case, sides: Sides, values: Floats) -> Gap:
    return Matched.on(case, sides, np.zeros(len(case), np.int64)).gap(values)


def score_strata(case: Case, sides: Sides, most: int = _MOST_STRATA) -> Ints:
    """Narrow ranges of score that hold both sides, in rising order, and -1 where only one side has scores."""
    score = case.score
    count = int(np.clip(min(sides.own.sum(), sides.other.sum()) // _ROWS_PER_STRATUM, 4, most))
    cuts = np.unique(score[sides.own | sides.other])
    if len(cuts) > most:
        cuts = np.unique(np.quantile(score[sides.own], np.arange(1, count) / count, method="lower"))
    # A range without the other side joins its neighbour.
    ranges = np.unique(np.searchsorted(cuts, score[sides.other]))
    stratum = np.searchsorted(cuts[ranges[:-1]], score)
    for side, rest in ((sides.own, sides.other), (sides.other, sides.own)):
        beyond = side & ((score < score[rest].min()) | (score > score[rest].max()))
        # Leaving out only a few people would give their outcomes away by subtraction.
        if case.has_enough(beyond):
            stratum[beyond] = -1
    return stratum
