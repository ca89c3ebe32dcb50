"""The first screen of a page: a headline that names the group, each problem once, and what is still open."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from fairmon.auditing.verdicts.verdict import PASS
from fairmon.config.options import AuditSpec
from fairmon.report.findings.charts import figure_chart, finding_chart, overview_chart
from fairmon.report.findings.doubts import doubt_lines
from fairmon.report.findings.unchecked import left_out, unchecked_gaps, unchecked_lines
from fairmon.report.findings.wording import Finding
from fairmon.report.page import Badge, Block, Callout, Comparison, Details, Items
from fairmon.report.sections.view import View
from fairmon.report.sections.words import WHAT_TO_GIVE
from fairmon.text import capitalized, plural

PROBLEM = Badge("fail", "Problem")
_MOST_IN_FULL, _MOST_LISTED = 3, 10


@dataclass(frozen=True)
class FirstScreen:
    """`callouts` are the findings, gravest first, each with its chart as its block."""

    view: View
    callouts: Sequence[Callout]
    scope: str = ""  # what the view's figures cover, as in ", over the whole period"
    told: Collection[str] = ()  # groups that pass or are uncertain, and have a finding all the same

    @classmethod
    def of_audit(cls, view: View) -> "FirstScreen":
        return cls(view, [callout(view, Finding(view.judgement, problem)) for problem in view.problems])

    def headline(self) -> tuple[Badge, str]:
        statuses = {status for part in self.view.serving for status in self.view.statuses(part)}
        badge, lead = self.of_callouts() if self.callouts else without_findings(self.view.spec, statuses)
        return badge, f"{lead} {left_out(len(self._unchecked))}".strip()

    def of_callouts(self) -> tuple[Badge, str]:
        first, *rest = self.callouts
        n_more = sum(each.badge.tone == "fail" for each in rest)
        more = f"{plural(n_more, 'more problem')} {'follows' if n_more == 1 else 'follow'}."
        none = "No other problem is proved." if first.badge.tone == "fail" else "No problem is proved now."
        return Badge(first.badge.tone, f"{first.title}."), more if n_more else none

    def findings(self) -> list[Block]:
        """Only the first chart is open, and it comes early enough to be seen without scrolling."""
        blocks: list[Block] = []
        for each in self.callouts[:_MOST_IN_FULL]:
            if each is self._charted:
                blocks.append(replace(each, lines=each.lines[:1], blocks=[*each.blocks, *each.lines[1:]]))
            else:
                folded = [Details("Compare the groups", each.blocks, printed=False)] if each.blocks else []
                blocks.append(replace(each, blocks=folded))
        if rest := self.callouts[_MOST_IN_FULL:]:
            titles = [f"{each.badge.text}: {each.title}." for each in rest[:_MOST_LISTED]]
            more = [f"And {len(rest) - _MOST_LISTED:,} more, in the sections below."] if rest[_MOST_LISTED:] else []
            blocks.append(Items([*titles, *more], "Also found"))
        return blocks

    def open_questions(self) -> list[Block]:
        """Gaps that no check covers, a chart if no finding has one, and the doubts."""
        view, part, blocks = self.view, self.view.latest_first[0], list[Block]()
        scope, gaps = view.under_model(part) + self.scope, unchecked_gaps(view.judgement, part)
        charts: list[Comparison] = []
        if not self._charted:
            chart = (
                figure_chart(gaps[0].rates, [gaps[0].group, gaps[0].peer], (), scope)
                if gaps
                else overview_chart(view.judgement, part, scope)
            )
            charts = drawable(chart)
        if self._unchecked:
            lines = [*self._unchecked, "There may be a good reason. To get a verdict, add a check."]
            title = "Large gaps that no chosen check covers"
            blocks.append(Callout(Badge("inconclusive", "No check"), title, lines, charts if gaps else ()))
        blocks += [] if gaps else charts
        if lines := doubt_lines(view.unredacted, view.judgement, view.serving, self.told):
            blocks.append(Callout(Badge("inconclusive", "Uncertain"), "What is not known yet", lines))
        return blocks

    @property
    def _charted(self) -> Callout | None:
        return next((each for each in self.callouts[:_MOST_IN_FULL] if each.blocks), None)

    @cached_property
    def _unchecked(self) -> list[str]:
        """Under the latest two model versions, and once for each group."""
        view, lines = self.view, dict[str, str]()
        for part in view.latest_first[:2]:
            under = capitalized(view.under_model(part).strip())
            for name, line in unchecked_lines(view.judgement, part, past=part not in view.serving).items():
                lines.setdefault(name, f"{under}: {line}" if under else line)
        return list(lines.values())


def callout(view: View, finding: Finding, *more: str, scope: str = "") -> Callout:
    under = view.under_model(view.groups.part[finding.problem.group])
    lines = [*finding.lines, *filter(None, more), finding.advice]
    return Callout(PROBLEM, finding.title + under, lines, drawable(finding_chart(finding, under + scope)))


def drawable(chart: Comparison | None) -> list[Comparison]:
    return [chart] if chart and len(chart.rows) > 1 else []


def without_findings(spec: AuditSpec, statuses: set[str]) -> tuple[Badge, str]:
    if not statuses:
        return Badge("inconclusive", "Nothing was checked."), f"Give {WHAT_TO_GIVE}"
    if statuses == {PASS}:
        return Badge("pass", "Every check passes."), "Every group is clearly within the limits."
    if spec.strict:
        return Badge("fail", "Not every check passes."), "Some are still uncertain. Under strict, that is a failure."
    if PASS not in statuses:
        return Badge("inconclusive", "Nothing could be decided."), "That is no evidence of fairness."
    return Badge("inconclusive", "No problem is proved."), "Some groups could not be cleared either."
