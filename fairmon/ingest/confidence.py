"""A score that is the confidence in whichever class was predicted, and not the probability of the positive label."""

from collections.abc import Sequence
from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from fairmon.config.read_spec import ReadSpec
from fairmon.database import Connection
from fairmon.errors import InputError
from fairmon.ingest.source import Column, Source
from fairmon.ingest.vocabulary import MAX_CELLS, outcome_key, two_valued_keys
from fairmon.metrics.totals import BIN_EDGES, Moments, Totals
from fairmon.sql import literals

_CLEAR_Z, _CLEAR_GAP = 3.5, 0.1
# A probability has a slope near 1. A confidence has -1 where the decision is 0, and less than this over all rows
# unless most decisions are 1.
_FLAT = 0.25


def positive_probability(connection: Connection, source: Source, score: str, decision: Column, spec: ReadSpec) -> str:
    """SQL for the probability of the positive label, from the confidence in each row's decision."""
    texts = connection.execute(f"SELECT DISTINCT {decision.text} FROM {source.relation} LIMIT {MAX_CELLS}").fetchall()
    keys = two_valued_keys({text: 1 for (text,) in texts})
    one = outcome_key(next(value for value in (spec.selected, spec.positive, 1) if value is not None))
    if spec.selected is None and one != "0" and set(keys.values()) <= {"0", "1"}:
        one = "1"

    def is_among(values: Sequence[str]) -> str:
        return f"list_contains({literals(values)}::VARCHAR[], {decision.text})"

    is_one = is_among([text for text, key in keys.items() if key == one])
    if spec.missing_decision == 1:
        is_one += f" OR NOT coalesce({is_among(list(keys))}, false)"
    elif spec.missing_decision == 0 and spec.selected is None and len(set(keys.values()) - {"0"}) == 1:
        is_one = is_among([text for text, key in keys.items() if key != "0"])
    return f"if({is_one}, {score}, 1 - {score})"


def refuse_confidence(spec: ReadSpec, totals: Totals) -> None:
    """Refuse a score that is never under 0.5, and that the labels follow as they would a confidence."""
    if not spec.score or not spec.has_probabilities or spec.score_of or totals.histogram[:, BIN_EDGES < 0.5].any():
        return
    everyone = _Fit.of(totals, states=[0, 1, 2, 3])
    # Where the decision is 1, the two readings agree.
    fit = _Fit.of(totals, states=[0, 2]) if spec.decision else everyone
    is_too_high = everyone.excess > _CLEAR_Z * everyone.excess_error
    if spec.decision:
        falls = fit.slope < -_CLEAR_Z * fit.slope_error
        is_contradicted = falls or (is_too_high and fit.slope < max(-_FLAT, 2 * fit.slope_error - 1))
    else:
        is_contradicted = is_too_high and fit.slope < min(_FLAT, 1 - _CLEAR_Z * fit.slope_error)
    if is_contradicted and fit.excess > _CLEAR_GAP:
        raise InputError(
            f"{spec.score!r} is never under 0.5, and the labels do not rise with it"
            f"{' where the decision is 0' if spec.decision else ''}. If it is the confidence in whichever class was "
            'predicted, name that class as the decision and give --score-of predicted (score_of = "predicted"). '
            'If it is the probability of the positive label, give --score-of positive (score_of = "positive").'
        )


class _Fit(NamedTuple):
    """The mean of score less label, and the slope of label on score, with bounds on their standard errors."""

    excess: float = 0
    excess_error: float = inf
    slope: float = 1
    slope_error: float = inf

    @classmethod
    def of(cls, totals: Totals, states: list[int]) -> "_Fit":
        def total(quantity: str, chosen: list[int] = states) -> float:
            return float(Moments.of(totals.moments, quantity, chosen).weighted.sum())

        if not (weight := total("one")):
            return cls()
        positives = [state for state in states if state >= 2]
        score, label = total("score") / weight, total("one", positives) / weight
        product = total("score", positives) / weight
        variance = total("brier") / weight - label + 2 * product - score**2
        error = 0.5 * sqrt(np.sum(Moments.of(totals.moments, "one", states).twice_weighted)) / weight
        if variance < 1e-12:
            return cls(score - label, error)
        return cls(score - label, error, (product - score * label) / variance, error / sqrt(variance))
