"""The gap that a problem is about, so that it can be measured on any of the rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import nan

import numpy as np
import pandas as pd

from fairmon.auditing.group_words import peers
from fairmon.config.checks import AMOUNT_CHECKS, PARITY_CHECKS, SCORE_CHECKS
from fairmon.config.terms import is_one_way
from fairmon.explain.amounts import amount_gap, tamed
from fairmon.explain.case import Case, GroupPair, Unanswerable
from fairmon.explain.gaps import Gap, standard_error
from fairmon.metrics.arrays import Bools, Floats
from fairmon.metrics.means import DEFINITIONS
from fairmon.metrics.rows import UNLABELLED
from fairmon.metrics.treatment import ERROR_RATES, TREATMENT_RATE


@dataclass(frozen=True)
class Measure:
    """The mean of `values` on the group's rows, less that on its reference's if it has one."""

    case: Case
    title: str
    sides: list[Bools]
    values: Floats
    is_share: bool = True  # so that it is written in points

    def on(self, chosen: Bools, weight: Floats | None = None) -> Gap:
        weight = self.case.weight if weight is None else weight
        means, terms = [], np.zeros(len(self.case))
        for sign, side in zip((1, -1), self.sides, strict=False):
            share, values = weight[side & chosen] / weight[side & chosen].sum(), self.values[side & chosen]
            means.append(float(share @ values))
            terms[side & chosen] = sign * share * (values - means[-1])
        return Gap(means[0], sum(means[1:]), standard_error(terms, self.case.person))


@dataclass(frozen=True)
class Sliceable(Measure):
    """A gap that slices can be searched for. As it stands, it is one between means of amounts."""

    is_share: bool = False
    tolerance: float = 0.0
    harm: int = 0  # the sign of the gaps that matter, or 0 if both do
    peers: Bools | None = None  # see `amount_gap`

    def on(self, chosen: Bools, weight: Floats | None = None) -> Gap:
        return amount_gap(self.case, self.values, [side & chosen for side in self.sides], weight, self.peers)

    def tolerance_of(self, gap: Gap) -> float:
        return self.tolerance

    def searched_values(self, searched: Bools) -> tuple[Floats, Floats]:
        """Each row's value and its variance, as the search takes them."""
        return tamed(self.values, searched & np.any(self.sides, axis=0))


class ScoreError(Sliceable):
    @classmethod
    def of(cls, case: Case, title: str, rows: Bools) -> "ScoreError":
        return cls(case, title, [rows], case.label - case.expected, not case.spec.is_regression, case.tolerance)

    def on(self, chosen: Bools, weight: Floats | None = None) -> Gap:
        return residual(self.case, self.sides[0] & chosen, weight, self.peers)

    def searched_values(self, searched: Bools) -> tuple[Floats, Floats]:
        if self.case.spec.is_regression:
            return super().searched_values(searched)
        return self.values, self.case.expected * (1 - self.case.expected) + self.tolerance + 1e-6


class _AbsoluteError(Sliceable):
    def tolerance_of(self, gap: Gap) -> float:
        """The check limits a ratio, so more is allowed where the reference's errors are large too."""
        return (_limit(self.case, "error_ratio") - 1) * gap.other


class _TwoWayError(Measure):
    """Errors of opposite sign would cancel in a mean."""

    def on(self, chosen: Bools, weight: Floats | None = None) -> Gap:
        return Gap(self.case.ecce(self.sides[0] & chosen, weight), 0, nan)


def residual(case: Case, chosen: Bools, weight: Floats | None = None, peers: Bools | None = None) -> Gap:
    """With the error of the calibration check, which holds for rare outcomes and for long tails."""
    if case.spec.is_regression:
        errors = amount_gap(case, case.label - case.score, [chosen], weight, peers)
        score = float(np.average(case.score[chosen], weights=(case.weight if weight is None else weight)[chosen]))
        return replace(errors, own=score + errors.value, other=score)
    weight = (case.weight if weight is None else weight)[chosen]
    share, expected, label = weight / weight.sum(), case.expected[chosen], case.label[chosen]
    terms = share * (label - expected - share @ (label - expected))
    person = case.person[chosen]
    # With few events, people's rows may agree far more than the residuals show.
    if_identical = np.sum(np.bincount(person, share * np.sqrt(expected * (1 - expected) + case.tolerance)) ** 2)
    if_independent = share**2 @ (expected * (1 - expected) + case.tolerance)
    few_events = min(share @ expected, 1 - share @ expected) * case.people(chosen) < 10
    error = max(standard_error(terms, person), np.sqrt(if_identical if few_events else if_independent))
    return Gap(float(share @ label), float(share @ expected), float(error))


def measure_of(case: Case, check: str, pair: GroupPair, since: pd.Timestamp | None) -> Measure:
    """Of a check's several rates, the one whose gap is widest. A watch for shifts has no gap, but a level."""
    if check in SCORE_CHECKS:
        return _of_scores(case.labelled, pair, since)
    if check in AMOUNT_CHECKS:
        return amounts_compared(case, check, pair, since)
    if check not in PARITY_CHECKS:
        title, kind = (
            f"The {case.mean_score} for {peers(*pair.focus)}",
            Sliceable if case.spec.is_regression else Measure,
        )
        return kind(case, title, [case.rows.in_group(*pair.focus)], case.score, is_share=False)
    now = case.since(since)
    usable = [each for each in _of_rates(case, check, pair) if case.has_enough(*(side & now for side in each.sides))]
    if not usable:
        raise Unanswerable(f"it needs {case.fewest} people on each side")
    return max(usable, key=lambda measure: abs(measure.on(now).value))


def amounts_compared(case: Case, check: str, pair: GroupPair, since: pd.Timestamp | None) -> Sliceable:
    """The gap behind `mean_gap` or `error_ratio`, as a difference of means in the amount's units."""
    of_errors = AMOUNT_CHECKS[check].needs_labels
    case = case.labelled if of_errors else case
    sides, now = pair.sides(case), case.since(since)
    replace(sides, own=sides.own & now, other=sides.other & now).checked(case, " with a label" if of_errors else "")
    title, compared = f"The {amount_figure(case, check)}: {sides.who} minus {sides.whom}", [sides.own, sides.other]
    if of_errors:
        errors = np.abs(case.label - case.score)
        tolerance = (_limit(case, check) - 1) * case.mean(errors, sides.other & now)
        return _AbsoluteError(case, title, compared, errors, tolerance=tolerance, harm=1)
    tolerance = _limit(case, check) * case[now].deviation(case.score[now])
    return Sliceable(case, title, compared, case.score, tolerance=tolerance, harm=1 - 2 * case.spec.favorable_decision)


def amount_figure(case: Case, check: str) -> str:
    return "mean absolute error" if AMOUNT_CHECKS[check].needs_labels else case.mean_score


def _limit(case: Case, check: str) -> float:
    return AMOUNT_CHECKS[check].tolerance(case.spec.tolerances.get(check), case.spec.favorable_decision)


def _of_scores(case: Case, pair: GroupPair, since: pd.Timestamp | None) -> Measure:
    own, who = case.rows.in_group(*pair.focus), peers(*pair.focus)
    if not case.has_enough(now := own & case.since(since)):
        raise Unanswerable(f"it needs {case.fewest} people with a label")
    gap = residual(case, now)
    if not is_one_way(case.ecce(now), gap.own, gap.other):
        return _TwoWayError(case, f"The calibration error (ECCE) for {who}", [own], case.label, is_share=False)
    expected = "that of everyone at their scores" if case.spec.raw_score else "the predicted one"
    return ScoreError.of(case, f"The {case.outcome_rate} for {who}, minus {expected}", own)


def _of_rates(case: Case, name: str, pair: GroupPair) -> Iterator[Measure]:
    check, sides = PARITY_CHECKS[name], pair.sides(case)
    state = (2 * np.nan_to_num(case.event, nan=UNLABELLED) + case.decision).astype(np.int64)
    complemented = check.complemented(case.spec.favorable_decision)
    for metric in check.metrics:
        if metric in ERROR_RATES and case.spec.treated:
            raise Unanswerable("treatment hides the outcomes of some rows")
        if metric == TREATMENT_RATE:
            is_counted, is_among = np.asarray(case.treated), case.decision == 1
        else:
            is_counted, is_among = (np.isin(state, states) for states in DEFINITIONS[metric][1:])
        words, is_turned = case.spec.terms.plainest_rate(metric, complemented=complemented)
        values = (is_counted != (complemented != is_turned)).astype(np.float64)
        title = f"The share who {words.event}{words.among and f', among {words.among}'}: {sides.who} minus {sides.whom}"
        yield Measure(case, title, [side & is_among for side in (sides.own, sides.other)], values)
