"""Failing verdicts, folded into problems. One problem fails many checks, for many groups that overlap."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.auditing.verdicts.ranking import specificity, worst_first
from fairmon.auditing.verdicts.verdict import FAIL, Verdicts
from fairmon.config.checks import CONDITIONAL_CHECKS, DEFAULT_GAP, PARITY_CHECKS, SCORE_CHECKS
from fairmon.config.terms import is_one_way
from fairmon.metrics.arrays import Bools, divide

BOTH_WAYS = "both ways"
# Each of these is one minus the other, so they show the same harm.
_SAME_RATE = {"fnr": "tpr", "fdr": "ppv"}


class Failure(NamedTuple):
    check: str
    k: int  # its place among the check's verdicts
    group: int
    harm: str  # a metric, or where outcomes lie against scores: "above", "below" or BOTH_WAYS

    def is_like(self, other: "Failure") -> bool:
        return self.harm == other.harm or (self.check == other.check and self.check not in SCORE_CHECKS)

    def is_opposite(self, other: "Failure") -> bool:
        return {self.harm, other.harm} == {"above", "below"}


@dataclass(frozen=True)
class Problem:
    group: int
    own: list[Failure] = field(default_factory=list)
    folded: list[Failure] = field(default_factory=list)  # of peers, and of groups that overlap

    @property
    def harms(self) -> list[Failure]:
        """The first of its own failures for each harm."""
        first: dict[str, Failure] = {}
        for failure in self.own:
            first.setdefault(failure.harm, failure)
        return list(first.values())


def harm_of_rate(metric: str) -> str:
    return _SAME_RATE.get(metric, metric)


def problems_in(judgement: Judgement) -> list[Problem]:
    """Whole attributes come first, then those that touch most people. `judgement` is the unredacted one.

    Values such as "Not provided" come after real groups.
    """
    groups, problems = judgement.groups, list[Problem]()
    is_unknown = unknown_groups(judgement)
    rank = specificity(groups) + is_unknown / 2
    failures = [
        failure
        for verdicts in judgement.checks.values()
        for failure in failures_at(verdicts, worst_first(groups, verdicts, verdicts.status == FAIL).tolist())
    ]
    for failure in failures:
        if groups.is_whole[failure.group] and _is_throughout(judgement, failure):
            rank[failure.group] -= 2
    by_group: dict[int, Problem] = {}
    for failure in sorted(failures, key=lambda failure: rank[failure.group]):
        if failure.group not in by_group and (home := _home(judgement, failure, problems, is_unknown)):
            home.folded.append(failure)
            continue
        if failure.group not in by_group:
            problems.append(by_group.setdefault(failure.group, Problem(failure.group)))
        by_group[failure.group].own.append(failure)

    def place(problem: Problem) -> tuple[float, bool, float]:
        # Larger errors often just go with larger amounts, so they do not lead.
        is_of_errors = all(failure.harm == "mae" for failure in problem.own)
        return rank[problem.group], is_of_errors, -rows_touched(judgement, problem.own[0])

    return sorted(problems, key=place)


def unknown_groups(judgement: Judgement) -> Bools:
    """Those with a value that says that the group is not known."""
    groups, unknown = judgement.groups, judgement.spec.unknown_values
    found = np.zeros(len(groups), bool)
    for codes, values in [*zip(groups.codes.T, groups.values, strict=True)][: len(judgement.spec.compared)]:
        found |= np.isin(codes, [code for code, value in enumerate(values) if value in unknown])
    return found


def failures_at(verdicts: Verdicts, positions: list[int]) -> list[Failure]:
    check = verdicts.check
    if check.name in CONDITIONAL_CHECKS:
        harms = np.full(len(verdicts.group), "adjusted_gap")
    elif check.name not in SCORE_CHECKS:
        harms = np.array(list(map(harm_of_rate, check.metrics)))[verdicts.rate]
    else:
        direction = np.where(verdicts.own_rate > verdicts.peer_rate, "above", "below")
        harms = np.where(is_one_way(verdicts.observed, verdicts.own_rate, verdicts.peer_rate), direction, BOTH_WAYS)
    return [Failure(check.name, k, int(verdicts.group[k]), str(harms[k])) for k in positions]


def _home(judgement: Judgement, failure: Failure, problems: list[Problem], is_unknown: Bools) -> Problem | None:
    """The problem that already tells of this failure."""
    groups, group = judgement.groups, failure.group
    problems = [problem for problem in problems if groups.part[problem.group] == groups.part[group]]
    alike = [problem for problem in problems if any(map(failure.is_like, problem.own))]
    for problem in (*alike, *problems):
        if groups.is_within(group, problem.group) and _holds(judgement, problem, failure):
            return problem
    around = (p for p in problems for f in p.folded if failure.is_like(f) and groups.is_within(group, f.group))
    if groups.n_attributes[group] > 1 or groups.is_everyone[group]:
        # Another segment's problem says nothing of this one's.
        near = (p for p in alike if groups.whole[p.group] == groups.whole[group] or not groups.is_in_segment[group])
        return next(around, None) or next(near, None)
    if groups.is_in_segment[group] and (found := next(around, None)):
        return found
    for problem in alike:
        if groups.peer_set[problem.group] == groups.peer_set[group] or _is_explained(judgement, failure, problem):
            return problem
    # Those who leave one question unanswered mostly leave the others too.
    return next((problem for problem in alike if is_unknown[group] and is_unknown[problem.group]), None)


def _holds(judgement: Judgement, problem: Problem, failure: Failure) -> bool:
    """A problem of everyone, or of a whole segment, holds only the failures within it that are no worse.

    No problem holds scores that err the other way in one segment.
    """
    groups = judgement.groups
    is_elsewhere = groups.whole[failure.group] != groups.whole[problem.group]
    if is_elsewhere and any(map(failure.is_opposite, problem.own)):
        return False
    if not groups.is_whole[problem.group]:
        return True
    of_all = problem.own[0]
    verdicts = judgement.checks[of_all.check]
    return failure.check == of_all.check and verdicts.proven_excess[failure.k] <= verdicts.observed[of_all.k]


def _is_explained(judgement: Judgement, failure: Failure, problem: Problem) -> bool:
    """Whether a group's scores are off only where it shares people with the problem's groups."""
    groups = judgement.groups
    if failure.check not in SCORE_CHECKS or groups.is_everyone[problem.group]:
        return False
    named = [f.group for f in (*problem.own, *problem.folded) if groups.family[f.group] == groups.family[problem.group]]
    inside = np.isin(groups.of_cell[groups.family[problem.group]], named)
    return not _is_off_in(judgement, failure, groups.cells_of(failure.group) & ~inside)


def _is_throughout(judgement: Judgement, failure: Failure) -> bool:
    """Whether the scores of everyone, or of a segment, fail in their own right, and not for some groups' sake."""
    groups, verdicts = judgement.groups, judgement.checks[failure.check]
    single = (groups.whole == failure.group) & (groups.n_attributes == 1)
    if groups.is_everyone[failure.group]:
        single |= (groups.everyone == failure.group) & (groups.depth == 1)
    ranked = worst_first(groups, verdicts, single[verdicts.group])
    rest = groups.cells_of(failure.group) & ~groups.cells_of(verdicts.group[ranked[0]])
    return not (verdicts.excess[ranked] < 0).any() and (not rest.any() or _is_off_in(judgement, failure, rest))


def _is_off_in(judgement: Judgement, failure: Failure, cells: Bools) -> bool:
    """Whether these cells' errors, less what chance gives them, are on average beyond the tolerance."""
    verdicts = judgement.checks[failure.check]
    chosen = np.isin(verdicts.group, judgement.groups.cells[cells]) & ~np.isnan(verdicts.observed)
    error, n = (verdicts.observed - judgement.noise[verdicts.group])[chosen], verdicts.n[chosen]
    return bool(divide(np.array(error @ n), np.array(n.sum())) > verdicts.tolerance[failure.k])


def rows_touched(judgement: Judgement, failure: Failure) -> float:
    verdicts, k = judgement.checks[failure.check], failure.k
    if failure.check not in PARITY_CHECKS and judgement.spec.is_regression:
        # Amounts touch no share of the people, so a figure at its tolerance counts as a gap in rates at its own.
        none = int(verdicts.check.is_ratio)
        times = divide(verdicts.observed - none, verdicts.tolerance - none)[k]
        return float(np.fmin(times * DEFAULT_GAP, 1) * verdicts.n[k])
    if failure.check not in PARITY_CHECKS:
        return float(verdicts.observed[k] * verdicts.n[k])
    n_rows = judgement.metrics[failure.harm].n[failure.group]
    return float(abs(verdicts.own_rate[k] - verdicts.peer_rate[k]) * n_rows)
