"""One rate of every group, turned the way that reads best, and the sentences that compare two groups on it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from fairmon.auditing.group_words import people, reference_words
from fairmon.auditing.verdicts.judge import peers_of
from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.config.checks import ParityCheck
from fairmon.config.options import AuditSpec
from fairmon.config.spelling import fold
from fairmon.config.terms import RateWords, percent
from fairmon.metrics.estimates import Estimate
from fairmon.text import capitalized, plural

# A reference is small if the largest peer has this many times its rows.
_TIMES_LARGER = 4
_RESIDUAL = re.compile(r"\b(others?|misc(ellaneous)?|rest|mixed|multi(ple|racial)|(two|2) or more|none of)\b")


def count_of(judgement: Judgement, group: int, n_rows: float) -> str:
    """Nobody was counted in an estimated group."""
    if judgement.estimation and judgement.estimation.is_estimated[group]:
        return plural(round(n_rows), "expected row")
    return _heads(judgement.spec, n_rows)


def _heads(spec: AuditSpec, n_rows: float) -> str:
    """Where people return, a row is no person."""
    one, several = ("case", "cases") if spec.person else ("person", "people")
    return f"{n_rows:,.0f} {one if round(n_rows) == 1 else several}"


def touched(judgement: Judgement, group: int, share: float, n_rows: float, whose: str, which: str) -> tuple[str, str]:
    """As in "Of the group's 567 people", and that share of them, to two digits.

    A weighted share is no share of the rows, and weights have no scale. So it is given for a round number of people.
    """
    if judgement.spec.weight:
        n_rows = 1000 if abs(share) >= 0.005 else 100_000
        among = f"Of every {_heads(judgement.spec, n_rows)}{which}, counted by weight"
    else:
        among = f"Of {whose} {count_of(judgement, group, n_rows)}{which}"
    return among, f"{float(f'{abs(share) * n_rows:.2g}'):,.0f}"


@dataclass(frozen=True)
class GroupFigures(ABC):
    """A figure on which groups are compared with their peers."""

    judgement: Judgement
    found: Estimate
    high_is_harm: bool

    @property
    @abstractmethod
    def heading(self) -> str:
        """What a chart of it shows."""

    @property
    def charted(self) -> Estimate:
        return self.found

    @abstractmethod
    def harm(self, group: int, peer: int | None, *, past: bool = False) -> str:
        """A title, with no figure."""

    @abstractmethod
    def size(self, group: int, reference: int, *, past: bool = False, again: bool = False) -> str:
        """The two groups' figures. `again` follows a sentence on the same group."""

    @abstractmethod
    def reach(self, group: int, peer: int, *, past: bool = False) -> str:
        """What the gap comes to for the group's people."""

    def clearest_peer(self, group: int, reference: int) -> int:
        """The largest group in place of a small or residual reference, if it too is clearly better off."""
        largest = self.largest_beside(group, reference)
        return largest if largest is not None and self.least_gap(group, largest) > 0 else reference

    def least_gap(self, group: int, peer: int) -> float:
        """How far the group is worse off, between the nearest ends of the two intervals."""
        low, high = self.found.low, self.found.high
        return float(low[group] - high[peer] if self.high_is_harm else low[peer] - high[group])

    def largest_beside(self, group: int, reference: int) -> int | None:
        """The largest other peer, where a small or residual reference would mislead on its own."""
        groups, n_rows = self.judgement.groups, self.found.n
        rivals = peers_of(groups, self.judgement.spec).eligible & (groups.peer_set == groups.peer_set[group])
        rivals[group] = False
        largest = int(np.argmax(n_rows * rivals))
        is_residual = any(_RESIDUAL.search(fold(value or "")) for value in groups.own_key(reference)[1])
        is_minor = n_rows[largest] >= (1 if is_residual else _TIMES_LARGER) * n_rows[reference]
        return largest if rivals[largest] and largest != reference and is_minor else None

    def _against(self, group: int, reference: int, show: Callable[[int], str], *, again: bool) -> str:
        """The reference's figure, and that of a larger peer where it would mislead on its own."""
        keys = self.judgement.groups.keys
        against = f"{show(reference)} for {reference_words(*keys[reference])}"
        if (largest := self.largest_beside(group, reference)) is not None:
            which = "largest" if self.found.n[largest] >= self.found.n[group] else "next largest"
            against += f" and {show(largest)} for {reference_words(*keys[largest])}"
            against += "" if again else f", the {which} group"
        return against


@dataclass(frozen=True)
class GroupRates(GroupFigures):
    words: RateWords

    @classmethod
    def of(cls, judgement: Judgement, check: ParityCheck, index: int) -> Self:
        """The check's rate at `index`."""
        spec, metric = judgement.spec, check.metrics[index]
        complemented, found = check.complemented(spec.favorable_decision), judgement.metrics[metric]
        words, is_turned = spec.terms.plainest_rate(metric, complemented=complemented)
        if complemented != is_turned:
            found = Estimate(1 - found.value, 1 - found.high, 1 - found.low, found.n)
        return cls(judgement, found, check.high_is_harm(spec.favorable_decision) != is_turned, words)

    @property
    def heading(self) -> str:
        return self.words.clause("the share who")

    def harm(self, group: int, peer: int | None, *, past: bool = False) -> str:
        """As in "Women are approved less often than men". It holds no figure."""
        keys, more = self.judgement.groups.keys, "more" if self.high_is_harm else "less"
        than = "others" if peer is None else people(*self.judgement.groups.own_key(peer))
        return f"{capitalized(self._said(past).clause(people(*keys[group])))} {more} often than {than}"

    def size(self, group: int, reference: int, *, past: bool = False, again: bool = False) -> str:
        """As in "Women are approved 41.0% of the time, against 65.0% for men"."""
        keys, value = self.judgement.groups.keys, self.found.value
        start = capitalized(self._said(past).clause("they" if again else people(*keys[group])))
        against = self._against(group, reference, lambda peer: percent(value[peer]), again=again)
        return f"{start} {percent(value[group])} of the time, against {against}."

    def reach(self, group: int, peer: int, *, past: bool = False) -> str:
        """How many people the gap touches."""
        value, n_rows = self.found.value, self.found.n[group]
        gap, other = value[group] - value[peer], reference_words(*self.judgement.groups.keys[peer])
        among, count = touched(
            self.judgement, group, gap, n_rows, "the group's", self.words.among.removeprefix("those")
        )
        more = "more" if gap > 0 else "fewer"
        return f"{among}, about {count} {more} {self._said(past).event} than at the rate for {other}."

    def _said(self, past: bool) -> RateWords:
        return self.words.in_the_past if past else self.words
