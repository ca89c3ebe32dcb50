"""What a regression model does to a group, in the amount's own units."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from math import isfinite
from typing import Self

from fairmon.auditing.amount_words import (
    error_harm,
    gap_harm,
    predicted_averages,
    subject,
    told_apart,
    true_against_predicted,
)
from fairmon.auditing.group_words import people, reference_words
from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.config.checks import AmountCheck
from fairmon.config.terms import amount
from fairmon.report.findings.problems import BOTH_WAYS, Failure
from fairmon.report.findings.rates import GroupFigures, count_of
from fairmon.text import capitalized


def amounts_like(values: Collection[float]) -> Callable[[float], str]:
    """How to write each of these amounts, with the digits that tell them apart."""
    finite = list(filter(isfinite, values)) or [0.0]
    return partial(amount, difference=max(finite) - min(finite))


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
        groups = self.judgement.groups
        than = "others" if peer is None else people(*groups.own_key(peer))
        return capitalized(self._harm(people(*groups.keys[group]), than, past=past))

    def _harm(self, who: str, than: str, *, past: bool) -> str:
        return gap_harm(self.judgement.spec, who, than, past=past)

    def size(self, group: int, reference: int, *, past: bool = False, again: bool = False) -> str:
        what = capitalized(predicted_averages(self.judgement.spec, past=past))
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

    def _harm(self, who: str, than: str, *, past: bool) -> str:
        return error_harm(who, than, past=past)

    def size(self, group: int, reference: int, *, past: bool = False, again: bool = False) -> str:
        what = f"On average, the predicted {subject(self.judgement.spec)} {'was' if past else 'is'} off by"
        return f"{what} {self._figures(group, reference, again=again)}."

    def reach(self, group: int, peer: int, *, past: bool = False) -> str:
        """Errors grow with amounts, so a reader needs those too."""
        means, other = self.judgement.metrics["mean_label"].value, reference_words(*self.judgement.groups.keys[peer])
        own, theirs = told_apart(means[group], means[peer])
        whom = count_of(self.judgement, group, self.found.n[group])
        what = f"The true {subject(self.judgement.spec)} {'averaged' if past else 'averages'}"
        return f"{what} {own} for the group's {whom} with a known outcome, and {theirs} for {other}."


def miscalibration_size(judgement: Judgement, failure: Failure, among: str) -> str:
    verdicts, what = judgement.checks[failure.check], subject(judgement.spec)
    if failure.harm == BOTH_WAYS:
        return f"{among}, the true {what} is above some predictions on average, and below others."
    true, predicted = verdicts.own_rate[failure.k], verdicts.peer_rate[failure.k]
    return f"{among}, {true_against_predicted(judgement.spec, true, predicted)}."


def miscalibration_reach(judgement: Judgement, failure: Failure, whose: str) -> str:
    verdicts, k = judgement.checks[failure.check], failure.k
    whom = f"{whose} {count_of(judgement, int(verdicts.group[k]), verdicts.n[k])} with a known outcome"
    if failure.harm == BOTH_WAYS:
        return f"Spread over {whom}, the worst range of predictions is off by {amount(verdicts.observed[k])} each."
    gap = amount(abs(verdicts.own_rate[k] - verdicts.peer_rate[k]))
    return f"For {whom}, the prediction is on average {gap} too {'low' if failure.harm == 'above' else 'high'}."
