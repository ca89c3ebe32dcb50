"""What a regression model does to a group, in the amount's own units."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from math import isfinite
from typing import Self

from fairmon.auditing.group_words import people, reference_words
from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.config.checks import AmountCheck
from fairmon.config.options import AuditSpec
from fairmon.config.terms import amount
from fairmon.ingest.column_names import AMOUNT, word_set, words
from fairmon.report.findings.problems import BOTH_WAYS, Failure
from fairmon.report.findings.rates import GroupFigures, count_of
from fairmon.text import capitalized

# These say whose amount a column holds, and not what it is an amount of.
_ROLE_WORDS = word_set(
    "pred preds predict predicted prediction predictions estimate estimated est forecast expected fitted quoted "
    "model score scores output outputs y hat yhat label labels target actual true truth ground observed"
    " xgb xgboost lgbm gbm glm rf v"
)
_MOST_WORDS = 3


def subject(spec: AuditSpec) -> str:
    """What is predicted: "credit limit" for the column `predicted_credit_limit`, or else "amount"."""
    # A word that both columns have names the amount too. Any other may name the model.
    known = AMOUNT | (words(spec.score) & words(spec.label or ""))
    for column in filter(None, (spec.score, spec.label)):
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column.rpartition(".")[2])
        found = [word for word in re.findall(r"[^\W\d_]+", spaced.lower()) if word not in _ROLE_WORDS]
        if len(found) <= _MOST_WORDS and known.intersection(found):
            return " ".join(found)
    return "amount"


def amounts_like(values: Collection[float]) -> Callable[[float], str]:
    """How to write each of these amounts, with the digits that tell them apart."""
    finite = list(filter(isfinite, values)) or [0.0]
    return partial(amount, difference=max(finite) - min(finite))


def _both(first: float, second: float) -> tuple[str, str]:
    return amount(first, abs(first - second)), amount(second, abs(first - second))


@dataclass(frozen=True)
class GroupAmounts(GroupFigures):
    """Each group's mean prediction."""

    @classmethod
    def of(cls, judgement: Judgement, check: AmountCheck) -> Self:
        return cls(judgement, judgement.metrics[check.metric], check.is_ratio or not judgement.spec.favorable_decision)

    @property
    def heading(self) -> str:
        return f"the average predicted {subject(self.judgement.spec)}"

    def harm(self, group: int, peer: int | None, *, past: bool = False) -> str:
        groups, side = self.judgement.groups, "higher" if self.high_is_harm else "lower"
        than = "others" if peer is None else people(*groups.own_key(peer))
        what = f"a {side} predicted {subject(self.judgement.spec)}"
        return f"{capitalized(people(*groups.keys[group]))} {'got' if past else 'get'} {what} than {than}"

    def size(self, group: int, reference: int, *, past: bool = False, again: bool = False) -> str:
        what = f"The predicted {subject(self.judgement.spec)} {'averaged' if past else 'averages'}"
        return f"{what} {self._figures(group, reference, again=again)}."

    def reach(self, group: int, peer: int, *, past: bool = False) -> str:
        gap, other = (
            self.found.value[group] - self.found.value[peer],
            reference_words(*self.judgement.groups.keys[peer]),
        )
        size = f"{amount(abs(gap))} {'more' if gap > 0 else 'less'}"
        whom = count_of(self.judgement, group, self.found.n[group])
        return f"For the group's {whom}, that {'was' if past else 'is'} on average {size} than for {other}."

    def _figures(self, group: int, reference: int, *, again: bool) -> str:
        value = self.found.value
        who = "them" if again else people(*self.judgement.groups.keys[group])

        def show(other: int) -> str:
            return amount(value[other], abs(value[group] - value[reference]))

        return f"{show(group)} for {who}, against {self._against(group, reference, show, again=again)}"


class GroupErrors(GroupAmounts):
    """Each group's mean absolute error."""

    @property
    def heading(self) -> str:
        return f"how far the predicted {subject(self.judgement.spec)} is off on average"

    def harm(self, group: int, peer: int | None, *, past: bool = False) -> str:
        groups = self.judgement.groups
        than = "others" if peer is None else people(*groups.own_key(peer))
        return (
            f"Predictions {'were' if past else 'are'} less accurate for {people(*groups.keys[group])} than for {than}"
        )

    def size(self, group: int, reference: int, *, past: bool = False, again: bool = False) -> str:
        what = f"On average, the predicted {subject(self.judgement.spec)} {'was' if past else 'is'} off by"
        return f"{what} {self._figures(group, reference, again=again)}."

    def reach(self, group: int, peer: int, *, past: bool = False) -> str:
        """Errors grow with amounts, so a reader needs those too."""
        means, other = self.judgement.metrics["mean_label"].value, reference_words(*self.judgement.groups.keys[peer])
        own, theirs = _both(means[group], means[peer])
        whom = count_of(self.judgement, group, self.found.n[group])
        what = f"The true {subject(self.judgement.spec)} {'averaged' if past else 'averages'}"
        return f"{what} {own} for the group's {whom} with a known outcome, and {theirs} for {other}."


def miscalibration_title(spec: AuditSpec, who: str, direction: str | None, *, past: bool = False) -> str:
    """`direction` is "above" where true amounts run above the predicted ones, and None where they run both ways."""
    start, who = f"The predicted {subject(spec)}", "everyone" if who == "people" else who
    if direction:
        return f"{start} {'was' if past else 'is'} too {'low' if direction == 'above' else 'high'} for {who}"
    return f"{start} {'did' if past else 'does'} not match the true one for {who}"


def miscalibration_size(judgement: Judgement, failure: Failure, among: str) -> str:
    verdicts, what = judgement.checks[failure.check], subject(judgement.spec)
    if failure.harm == BOTH_WAYS:
        return f"{among}, the true {what} is above some predictions on average, and below others."
    true, predicted = _both(verdicts.own_rate[failure.k], verdicts.peer_rate[failure.k])
    return f"{among}, the true {what} averages {true}, against {predicted} predicted."


def miscalibration_reach(judgement: Judgement, failure: Failure, whose: str) -> str:
    verdicts, k = judgement.checks[failure.check], failure.k
    whom = f"{whose} {count_of(judgement, int(verdicts.group[k]), verdicts.n[k])} with a known outcome"
    if failure.harm == BOTH_WAYS:
        return f"Spread over {whom}, the worst range of predictions is off by {amount(verdicts.observed[k])} each."
    gap = amount(abs(verdicts.own_rate[k] - verdicts.peer_rate[k]))
    return f"For {whom}, the prediction is on average {gap} too {'low' if failure.harm == 'above' else 'high'}."
