"""Run the analyses on one case, and put the likely cause first."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from fairmon.auditing.group_words import peers
from fairmon.config.checks import AMOUNT_CHECKS
from fairmon.explain.case import Case, GroupPair, Sides, Unanswerable
from fairmon.explain.causes import kind_of, likely_causes, not_for_task
from fairmon.explain.changes import find_changes, periods
from fairmon.explain.cutoffs import sweep_thresholds
from fairmon.explain.explanation import Explanation, Problem
from fairmon.explain.finding import Finding
from fairmon.explain.gap_slices import find_gap_slices
from fairmon.explain.quantiles import outcome_gap, score_gap
from fairmon.explain.releases import Releases
from fairmon.explain.slices import find_slices
from fairmon.explain.swaps import swap_attributes
from fairmon.explain.tracing import Tracing
from fairmon.metrics.arrays import Bools
from fairmon.metrics.groups import GroupKey, group_name
from fairmon.progress import Progress
from fairmon.text import plural

EVERYONE: GroupKey = ([], [])
_PROXY_ROWS = 200_000


@dataclass(frozen=True)
class Inquiry:
    """`case` has all the rows. With `since`, the earlier ones serve only as the past."""

    case: Case
    scores: GroupPair | None = None  # whose outcomes are compared
    parity: GroupPair | None = None  # whose scores are compared
    changed: GroupPair = GroupPair(EVERYONE)  # noqa: RUF009 (frozen)
    since: pd.Timestamp | None = None
    when: str = ""
    quantiles: int = 10
    thresholds: Sequence[float] | None = None
    swapped_rows: int = 50_000
    amounts: Mapping[str, GroupPair] = field(default_factory=dict)  # for regression, whom each check compares

    @cached_property
    def now(self) -> Case:
        return self.case[self.case.since(self.since)]

    @cached_property
    def _named(self) -> list[GroupKey]:
        """The groups that get figures, those that are explained first."""
        pairs = [pair for pair in (self.changed, self.scores, self.parity, *self.amounts.values()) if pair]
        keys = [key for key in (*(pair.focus for pair in pairs), *(pair.against for pair in pairs)) if key and key[0]]
        return [key for k, key in enumerate(keys) if key not in keys[:k]]

    @cached_property
    def _freaks(self) -> Bools:
        """Rows whose amount dominates a named group's, or everyone's. It would hide the others, and reveal a person."""
        case = self.case
        freaks, now = np.zeros(len(case), bool), case.since(self.since)
        for key in (EVERYONE, *self._named) if case.spec.is_regression else ():
            for rows in (case.rows.in_group(*key) & period & ~freaks for period in (now, ~now)):
                if case.has_enough(rows):
                    freaks |= case.dominating(rows, "score") | case.dominating(rows, "error")
        return freaks

    @cached_property
    def _usual(self) -> "Inquiry":
        return replace(self, case=self.case[~self._freaks]) if self._freaks.any() else self

    @property
    def _shown(self) -> "Inquiry":
        return self._usual._without_stragglers

    @property
    def left_out(self) -> list[str]:
        """Notes on the rows that no figure counts."""
        notes = []
        if self._usual is not self:
            notes.append(
                f"Left out: {plural(int(self._freaks.sum()), 'row')} with an amount so far from the others that the "
                "figures would be about one person. Check the largest amounts for a mistake. `audit` counts them all."
            )
        if self._shown is not self._usual:
            notes.append(
                f"Fewer than {self.case.fewest} people are in none of the groups that are compared, or have a label "
                "there. They are left out, since subtraction would give their figures."
            )
        return notes

    @cached_property
    def _without_stragglers(self) -> "Inquiry":
        """Without the few people who are in no named group, since everyone's figures less the groups' are theirs."""
        case = self.case
        if not self._named:
            return self
        outside, now = ~np.any([case.rows.in_group(*key) for key in self._named], axis=0), case.since(self.since)
        dropped, unlabelled = np.zeros((2, len(case)), bool)
        for rest in (outside & now, outside & ~now):
            dropped |= rest & (not case.has_enough(rest))
            labelled = rest & ~np.isnan(case.label)
            unlabelled |= labelled & (not case.has_enough(labelled))
        if not (dropped | unlabelled).any():
            return self
        return replace(self, case=case.with_logged(label=np.where(unlabelled, np.nan, case.label))[~dropped])

    @cached_property
    def _withheld(self) -> list[GroupKey]:
        """The named groups that differ by a few people from those before them."""
        case, members = self.now, [self.now.rows.in_group(*key) for key in self._named]
        releases = Releases(case, members, np.zeros(len(case), np.int64))
        pairs = zip(self._named, members, strict=True)
        return [key for key, rows in pairs if case.has_enough(rows) and not releases.allow(rows)]

    def _disclosed(self, pair: GroupPair | None) -> GroupPair:
        if pair is None or not pair.focus[0]:
            raise Unanswerable("it needs a group to compare with others, as --focus names")
        if pair.focus in self._withheld or pair.against in self._withheld:
            raise Unanswerable(
                f"beside the other groups' figures, it could reveal fewer than {self.case.fewest} people"
            )
        return pair

    def run(self, name: str) -> Finding:
        if why := not_for_task(name, self.case.spec):
            raise Unanswerable(why)
        if name == "thresholds" and self.case.has_scores:
            # Each threshold's audit applies the policy to all groups, and its verdicts need every row.
            return sweep_thresholds(self.now.with_enough_people(), self.thresholds, with_everyone=self._shown is self)
        return self._shown._analyse(name)

    def _analyse(self, name: str) -> Finding:
        case, now = self.case, self.now
        if name == "proxies":
            from fairmon.explain.revealing import rank_proxies

            return rank_proxies(now.at_most(_PROXY_ROWS), self._proxied())
        if name == "anti_classification":
            return swap_attributes(now.with_enough_people().at_most(self.swapped_rows))
        if not (case.has_scores or (case.spec.decision and name.endswith(("qdd", "changes")))):
            raise Unanswerable("it needs scores or a model")
        if name == "qdd":
            return score_gap(now, self._disclosed(self.parity).sides(now), self.quantiles)
        if name == "qpd":
            return outcome_gap(now, self._disclosed(self.scores), self.quantiles)
        if name == "slices":
            is_shown = self.scores and self.scores.focus not in self._withheld
            return find_slices(case, self.scores.focus if self.scores and is_shown else None, self.since)
        if name == "group_slices":
            focus = self._disclosed(self.scores).focus
            found = find_slices(case[case.rows.in_group(*focus)], focus, self.since)
            within = f"Within {peers(*focus)}:"
            cause = found.cause and f"{within} {found.cause}"
            return replace(found, name=name, title=f"Hidden slices within {group_name(*focus)}", cause=cause)
        if (check := name.removesuffix("_slices")) in AMOUNT_CHECKS:
            return find_gap_slices(case, check, self._disclosed(self.amounts.get(check, self.parity)), self.since)
        return replace(self._over_time(name), name=name)

    def _over_time(self, name: str) -> Finding:
        if self.since is None:
            raise Unanswerable("it needs --time and --since")
        if name == "score_changes":
            group = self.case[self.case.rows.in_group(*self.changed.focus)]
            sides = periods(group, self.since, self.when)
            found = score_gap(group, Sides(sides.own, sides.other, "after", "before"), self.quantiles, over_time=True)
            return replace(
                found, title=f"Scores by quantile (QDD): {group_name(*self.changed.focus)}, after against before"
            )
        who = self.changed.against if name == "reference_changes" else self.changed.focus
        if who is None:
            raise Unanswerable("there is no reference group")
        if who[0]:
            self._disclosed(GroupPair(who))
        return find_changes(self.case, who, self.since, self.when)

    def _proxied(self) -> list[GroupPair]:
        if (pair := self.parity or self.scores) and pair.focus[0]:
            return [pair]
        pairs = []
        for attribute, column in self.now.rows.groups.items():
            values = column.value_counts().index
            # Of two values, each reveals the other.
            pairs += [GroupPair(([attribute], [value])) for value in (values[1:] if len(values) == 2 else values)]
        return pairs

    def explain(
        self, subject: str, problems: Sequence[Problem], names: Sequence[str], notes: Sequence[str]
    ) -> Explanation:
        findings: dict[str, Finding] = {}
        skipped = {}
        slices = [
            "slices",
            "group_slices",
            *(f"{each.check}_slices" for each in problems if each.check in AMOUNT_CHECKS),
        ]
        if len(slices) > 2 and not self.case.spec.label:
            slices = slices[2:]
        names = [step for name in names for step in (slices if name == "slices" else [name])]
        with Progress(f"Explaining {subject}", len(set(names)), "analyses") as progress:
            for done, name in enumerate(dict.fromkeys(names)):
                if name == "group_slices" and not self._needs_closer_look(findings, problems):
                    continue
                progress.reach(done)
                try:
                    findings[name] = self.run(name)
                except Unanswerable as lack:
                    skipped[name] = str(lack)
        explained = [self._shown._with_causes(problem, findings) for problem in problems]
        return Explanation(
            subject, explained, findings, skipped, [*notes, *self.left_out], (), self.case.spec.class_name
        )

    def _with_causes(self, problem: Problem, findings: dict[str, Finding]) -> Problem:
        kind, trace = kind_of(problem.check), None
        causes = likely_causes(findings, kind)
        pair = {"scores": self.scores, "shift": GroupPair(self.changed.focus), **self.amounts}.get(kind, self.parity)
        if pair and findings and problem.is_traceable:
            with suppress(Unanswerable):
                tracing = Tracing(self.case, self._disclosed(pair) if pair.focus[0] else pair, self.since, self.when)
                trace = tracing.trace(problem.check, next((each.suspect for each in causes if each.suspect), None))
        return replace(problem, causes=[cause.sentence for cause in causes], trace=trace)

    def _needs_closer_look(self, findings: dict[str, Finding], problems: Sequence[Problem]) -> bool:
        """A slice that is off within one small group alone is diluted among everyone's rows."""
        is_group = self.scores is not None and bool(self.scores.focus[0])
        is_group &= any(kind_of(problem.check) == "scores" for problem in problems)
        return is_group and "slices" in findings and not findings["slices"].figures["explains_group"]
