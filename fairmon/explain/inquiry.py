"""Run the analyses on one case, and put the likely cause first."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from fairmon.explain.case import Case, GroupPair, Sides, Unanswerable
from fairmon.explain.causes import likely_causes
from fairmon.explain.changes import find_changes, periods
from fairmon.explain.cutoffs import sweep_thresholds
from fairmon.explain.explanation import Explanation, Problem
from fairmon.explain.finding import Finding
from fairmon.explain.quantiles import outcome_gap, score_gap
from fairmon.explain.slices import find_slices
from fairmon.explain.swaps import swap_attributes
from fairmon.metrics.groups import GroupKey, group_name
from fairmon.progress import Progress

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

    @cached_property
    def now(self) -> Case:
        return self.case[self.case.since(self.since)]

    def run(self, name: str) -> Finding:
        case, now = self.case, self.now
        if name == "proxies":
            from fairmon.explain.revealing import rank_proxies

            return rank_proxies(now.at_most(_PROXY_ROWS), self._proxied())
        if name == "anti_classification":
            return swap_attributes(now.with_enough_people().at_most(self.swapped_rows))
        if not (case.has_scores or (case.spec.decision and name.endswith(("qdd", "changes")))):
            raise Unanswerable("it needs scores or a model")
        if name == "qdd":
            return score_gap(now, _between(self.parity).sides(now), self.quantiles)
        if name == "qpd":
            return outcome_gap(now, _between(self.scores), self.quantiles)
        if name == "slices":
            return find_slices(case, self.scores.focus if self.scores else None, self.since)
        if name == "group_slices":
            focus = _between(self.scores).focus
            found = find_slices(case[case.rows.in_group(*focus)], focus, self.since)
            within = f"Within {group_name(*focus)}:"
            cause = found.cause and f"{within} {found.cause}"
            return replace(found, name=name, title=f"Hidden slices within {group_name(*focus)}", cause=cause)
        if name == "thresholds":
            return sweep_thresholds(now.with_enough_people(), self.thresholds)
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
        self, subject: str, problems: Sequence[tuple[str, str]], names: Sequence[str], notes: Sequence[str]
    ) -> Explanation:
        """`problems` has each one's kind and statement."""
        findings: dict[str, Finding] = {}
        skipped = {}
        names = [step for name in names for step in ([name, "group_slices"] if name == "slices" else [name])]
        with Progress(f"Explaining {subject}", len(set(names)), "analyses") as progress:
            for done, name in enumerate(dict.fromkeys(names)):
                if name == "group_slices" and not self._needs_closer_look(findings, problems):
                    continue
                progress.reach(done)
                try:
                    findings[name] = self.run(name)
                except Unanswerable as lack:
                    skipped[name] = str(lack)
        explained = [Problem(statement, likely_causes(findings, kind)) for kind, statement in problems]
        return Explanation(subject, explained, findings, skipped, notes)

    def _needs_closer_look(self, findings: dict[str, Finding], problems: Sequence[tuple[str, str]]) -> bool:
        """A slice that is off within one small group alone is diluted among everyone's rows."""
        is_group = self.scores is not None and bool(self.scores.focus[0]) and "scores" in dict(problems)
        return is_group and "slices" in findings and not findings["slices"].figures["explains_group"]


def _between(pair: GroupPair | None) -> GroupPair:
    if pair is None or not pair.focus[0]:
        raise Unanswerable("it needs a group to compare with others, as --focus names")
    return pair
