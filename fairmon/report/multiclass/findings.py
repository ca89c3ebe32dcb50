"""What is wrong or open in any class, said once. One fault shows in several classes, as probabilities add up to 1."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fairmon.auditing.verdicts.judgement import Judgement
from fairmon.auditing.verdicts.ranking import specificity
from fairmon.auditing.verdicts.verdict import FAIL, INCONCLUSIVE, Cause
from fairmon.report.findings.doubts import doubt_lines
from fairmon.report.findings.problems import unknown_groups
from fairmon.report.findings.unchecked import unchecked_gaps, unchecked_lines
from fairmon.report.findings.wording import Finding
from fairmon.report.multiclass.confusion import where_errors_go
from fairmon.report.multiclass.view import ClassView, ModelView
from fairmon.text import joined, plural

_MOST_NAMED, _MOST_TOLD, _MOST_GAPS = 3, 2, 5
# The true positive rate and then the selection rate, each as a check that has it and its place there.
_UNDIRECTED_RATES = (("separation", 0), ("independence", 0))


@dataclass(frozen=True)
class ClassFinding:
    view: ClassView
    finding: Finding

    @property
    def group(self) -> int:
        return self.finding.problem.group

    @property
    def title(self) -> str:
        return f"{self.view.title}: {self.finding.title}"

    @cached_property
    def n_touched(self) -> float:
        return max(harm.n_touched for harm in Finding(self.view.unredacted, self.finding.problem).harms)


@dataclass(frozen=True)
class ModelFinding:
    """One group's gravest problem, and those that it or the groups within it have in other classes."""

    model: ModelView
    lead: ClassFinding
    others: list[ClassFinding]

    @property
    def title(self) -> str:
        return self.lead.title

    @property
    def lines(self) -> list[str]:
        own = [each for each in self.others if each.group == self.lead.group]
        # A problem with scores says nothing of one with decisions, so the other kind is told first.
        kind = self.lead.finding.harms[0].rates is None
        own.sort(key=lambda each: (each.finding.harms[0].rates is None) == kind)
        told = [f"{each.view.title}: {_size(each.finding)}" for each in own[:_MOST_TOLD]]
        rest = {each.view.title: each.view for each in self.others if each not in own[:_MOST_TOLD]}
        also = f"Checks also fail for this group, or for a part of it, in {named(list(rest.values()))}." if rest else ""
        return list(filter(None, [*self.lead.finding.lines, where_errors_go(self.model, self.lead.group), *told, also]))


def _size(finding: Finding) -> str:
    return f"{finding.title}." if finding.harms[0].is_withheld else finding.harms[0].size()


def named(views: list[ClassView]) -> str:
    """As in "classes a and b"."""
    names = [view.spec.class_name for view in views if view.spec.class_name is not None]
    parts = [f"class{'es' if len(names) > 1 else ''} {joined(names, _MOST_NAMED)}"] if names else []
    return " and in ".join([*parts, *(["overall accuracy"] if len(names) < len(views) else [])])


def model_findings(model: ModelView) -> list[ModelFinding]:
    """As within one class, whole attributes come first, and then the problems that touch most people."""
    groups = model.groups
    rank = specificity(groups) + unknown_groups(model.overall.unredacted) / 2
    found = [ClassFinding(view, Finding(view.judgement, each)) for view in model.worst_first for each in view.problems]
    findings: list[ModelFinding] = []
    for each in sorted(found, key=lambda each: (rank[each.group], -each.n_touched)):
        homes = (
            home
            for home in findings
            if home.lead.group == each.group
            or (
                home.lead.view is not each.view
                and not groups.is_whole[home.lead.group]
                and groups.is_within(each.group, home.lead.group)
            )
        )
        if home := next(homes, None):
            home.others.append(each)
        else:
            findings.append(ModelFinding(model, each, []))
    return findings


def unchecked_in_classes(model: ModelView) -> list[str]:
    """Large gaps that no check covers. A rare class that is missed for one group hardly moves any accuracy."""
    failing = {model.groups.names[group] for group in np.flatnonzero(model.n_failing)}
    gaps: list[tuple[float, str]] = []
    for view in model.by_class:
        if view.spec.favorable is not None:
            gaps += [(1, f"{view.title}: {line}") for line in unchecked_lines(view.judgement).values()]
            continue
        missed = {
            model.groups.names[group]: rates.least_gap(group, peer)
            for rates, group, peer in unchecked_gaps(view.judgement, looked_at=_UNDIRECTED_RATES[:1])
        }
        lines = unchecked_lines(view.judgement, looked_at=_UNDIRECTED_RATES)
        gaps += [(missed.get(name, 0), f"{view.title}: {line}") for name, line in lines.items() if name not in failing]
    return [line for _, line in sorted(gaps, key=lambda gap: -gap[0])]


def shortened(gaps: list[str]) -> list[str]:
    rest = len(gaps) - _MOST_GAPS
    return [*gaps[:_MOST_GAPS], f"And {plural(rest, 'more gap')}."] if rest > 1 else gaps


def doubts_in_classes(model: ModelView) -> list[str]:
    """Each cause once, as the class in which it matters most has it."""
    told = {model.groups.names[group] for group in np.flatnonzero(model.n_failing)}
    lines = []
    for cause in Cause:
        views = sorted(model.worst_first, key=lambda view: _weight_of(model, view, cause), reverse=True)
        if not (views := [view for view in views if any(_weight_of(model, view, cause))]):
            continue
        first, *rest = views
        exact, shown = (_only(each, first.unredacted, cause) for each in (first.unredacted, first.judgement))
        if said := [f"{first.title}: {line}" for line in doubt_lines(exact, shown, told=told)]:
            said[-1] += f" There are such doubts in {named(rest)} too." if rest else ""
            lines += said
    return lines


def _weight_of(model: ModelView, view: ClassView, cause: Cause) -> tuple[int, int, int]:
    """How many of its verdicts have this cause: for whole groups past the tolerance, for whole groups, and in all."""
    counts = np.zeros(3, np.int64)
    for verdicts in view.unredacted.checks.values():
        is_open = (verdicts.status == INCONCLUSIVE) & (verdicts.cause == cause)
        is_news = is_open & (model.n_failing[verdicts.group] == 0) & (model.groups.n_attributes[verdicts.group] < 2)
        is_past = verdicts.excess > (
            view.unredacted.noise[verdicts.group] if verdicts.check.metrics == ("ecce",) else 0
        )
        counts += [(is_news & is_past).sum(), is_news.sum(), is_open.sum()]
    return int(counts[0]), int(counts[1]), int(counts[2])


def _only(judgement: Judgement, exact: Judgement, cause: Cause) -> Judgement:
    """With just the verdicts that have this cause in `exact`."""
    kept = {name: (found.cause == cause) & (found.status != FAIL) for name, found in exact.checks.items()}
    return replace(judgement, checks={name: judgement.checks[name].only(k) for name, k in kept.items() if k.any()})
