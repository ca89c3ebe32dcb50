"""A monitor's findings. Incidents, the period's failures and the latest verdicts about one group are told together."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from fairmon.auditing.group_words import peers, people
from fairmon.auditing.verdicts.verdict import BY_INTERVAL, FAIL, PASS
from fairmon.config.checks import CHECKS
from fairmon.incidents import wording
from fairmon.incidents.alerts.actions import Standing
from fairmon.incidents.incident import CONFIRMED, KIND_ORDER, Incident
from fairmon.incidents.same_fault import is_story
from fairmon.monitor.recent_verdict import RecentVerdict
from fairmon.report.findings.charts import finding_chart
from fairmon.report.findings.problems import Problem, failures_at, harm_of_rate
from fairmon.report.findings.wording import Finding
from fairmon.report.monitor.incidents import ReportedIncidents, badge_of
from fairmon.report.monitor.latest import LatestVerdicts
from fairmon.report.monitor.over_time import OverTime
from fairmon.report.monitor.period import ReportedPeriod
from fairmon.report.page import Badge, Callout
from fairmon.report.sections import words
from fairmon.report.sections.findings import PROBLEM, callout, drawable
from fairmon.text import capitalized, joined

WHOLE_PERIOD = ", over the whole period"
TONES = ("fail", "inconclusive", "neutral", "pass")  # the gravest first
_DILUTED = "The period includes time before the problem began, so the gap can look smaller here."
# For the verdict under the next model version: a badge, and what it says of the fix.
_FIXES = {
    PASS: (Badge("neutral", "Fixed"), "The change to model {} worked: the group is back within the limit."),
    FAIL: (Badge("inconclusive", "Not fixed"), "The change to model {} did not fix it."),
    "": (Badge("inconclusive", "Ended"), "Model {} has taken over. Its rows do not yet show whether that fixed it."),
}


@dataclass(frozen=True)
class _Thread:
    """Incidents in one state about one group or its peers, and the period's problems that they account for."""

    standings: list[Standing]
    problems: list[Problem] = field(default_factory=list)

    @property
    def lead(self) -> Incident:
        return self.standings[0].incident

    @property
    def incidents(self) -> list[Incident]:
        return [standing.incident for standing in self.standings]

    @property
    def of_peers(self) -> list[Incident]:
        return [incident for incident in self.incidents if self._is_of_peer(incident)]

    def takes(self, standing: Standing) -> bool:
        incident, lead = standing.incident, self.lead
        if "silence" in (incident.kind, lead.kind) or badge_of(standing) != badge_of(self.standings[0]):
            return False
        if any(each.fault_id == incident.fault_id for each in self.incidents):
            return True
        # Whatever else is wrong with a peer's scores is a finding of its own.
        others = self.of_peers if incident.kind == "parity" else []
        return self._is_of_peer(incident) or any(_is_about(incident, wider) for wider in (lead, *others))

    def _is_of_peer(self, incident: Incident) -> bool:
        """When one group pulls ahead, each of the others gets an incident against it. They are one problem."""
        own = (each for each in self.incidents if each.group == self.lead.group != incident.group)
        is_open_gap = incident.kind == "parity" and not incident.resolved_window
        return is_open_gap and _comparison(incident) in map(_comparison, own)


def told_elsewhere(faults: Sequence[Standing]) -> list[Incident]:
    """The parts that another class tells. Where several checks show one group's fault, one class tells them all."""
    tellers: dict[object, str | None] = {}
    found: list[Incident] = []
    for fault in faults:
        likeness = (
            fault.incident.group,
            fault.state,
            frozenset((p.class_name, p.resolved_window) for p in fault.parts),
        )
        teller = tellers.setdefault(likeness, fault.incident.class_name)
        found += [part for part in fault.parts if part.class_name != teller]
    return found


class Story:
    def __init__(
        self, reported: ReportedPeriod, incidents: ReportedIncidents, over_time: OverTime, latest: LatestVerdicts
    ) -> None:
        self._reported, self._view = reported, reported.view
        self._incidents, self._over_time, self._latest = incidents, over_time, latest

    def callouts(self, faults: Sequence[Standing]) -> list[Callout]:
        """The gravest first. One of the `faults` that shows in several classes is told under one of them."""
        threads: list[_Thread] = []
        # The incident that confirmed an early warning tells of both.
        telling = (standing for standing in self._incidents.standings if standing.incident.resolution != CONFIRMED)
        for standing in sorted(telling, key=self._order):
            if home := next((thread for thread in threads if thread.takes(standing)), None):
                home.standings.append(standing)
            else:
                threads.append(_Thread([standing]))
        alone = []
        for problem in self._view.problems:
            if home := next((thread for thread in threads if self._accounts_for(thread, problem)), None):
                home.problems.append(problem)
            else:
                alone.append(problem)
        elsewhere = told_elsewhere(faults)
        told = [self._with_other_parts(t, faults) for t in threads if any(i not in elsewhere for i in t.incidents)]
        found = [*told, *filter(None, map(self._of_problem, alone)), *self._only_lately()]
        return sorted(found, key=lambda each: TONES.index(each.badge.tone))

    def _with_other_parts(self, thread: _Thread, faults: Sequence[Standing]) -> Callout:
        found, lead = self._of_thread(thread), thread.lead
        own = [fault.parts for fault in faults if any(incident in fault.parts for incident in thread.incidents)]
        # The thread's checks mostly show in the same classes, which are named once.
        sides = (replace(part, check_name=lead.check_name) for parts in own if not is_story(parts) for part in parts)
        others = [*{side.class_name: side for side in sides if side.class_name != lead.class_name}.values()]
        others += [part for parts in own if is_story(parts) for part in parts if part != lead]
        said = wording.other_parts(lead, others, self._reported.monitor)
        return replace(found, lines=[" ".join([found.lines[0], *said]), *found.lines[1:]])

    def _order(self, standing: Standing) -> tuple[int, float, int]:
        """The largest of several peers leads."""
        incident, view = standing.incident, self._view
        found = (self._reported.find(incident.group, version) for version in incident.model_versions)
        n_rows = sum(int(view.measured.n_rows[group]) for group in found if group is not None)
        return KIND_ORDER[incident.kind], len(incident.attributes) or 1.5, -n_rows

    def _version(self, problem: Problem) -> str:
        return self._view.versions[int(self._view.groups.part[problem.group])]

    def _is_past(self, problem: Problem) -> bool:
        return self._view.groups.part[problem.group] not in self._view.serving

    def _accounts_for(self, thread: _Thread, problem: Problem) -> bool:
        name, version = self._view.groups.names[problem.group], self._version(problem)
        own = [i for i in thread.incidents if version in i.model_versions and i.check_name in CHECKS]
        named = {incident.check_name for incident in own if name in (incident.group, *incident.explains)}
        if not thread.lead.resolved_window or self._is_past(problem):
            return bool(named) and (name == thread.lead.group or problem.own[0].check in named)
        # What is over cannot stand for what may still fail.
        latest = (self._latest.find(version, name, failure.check) for failure in problem.own)
        is_over = all(failure.check in named for failure in problem.harms) and thread.lead.is_all_clear
        return is_over and not any(verdict and verdict.status == FAIL for verdict in latest)

    def _of_thread(self, thread: _Thread) -> Callout:
        view, monitor, lead, standing = self._view, self._reported.monitor, thread.lead, thread.standings[0]
        opening, harms, charts, folded = self._first_line(lead), dict[str, str](), [], ""
        versions, finding = self._versions_of(thread), self._finding_of(thread)
        version = "".join(versions[:1])
        past = lead.awaiting_evidence == "new version" and version not in map(view.versions.__getitem__, view.serving)
        for incident in thread.incidents:
            if incident is lead or (incident.group == lead.group and incident.kind != "shift"):
                harm = wording.title(incident, monitor, figures=self._has_figures(incident), past=past)
                harms.setdefault(harm_of_rate(incident.metric or ""), harm)
        in_title = f" under model {version}" if version and len(view.versions) > 1 else ""
        if finding:
            part, first = view.groups.part[finding.problem.group], finding.harms[0]
            under = view.under_model(part)
            if past and first.rates and first.failure.check == lead.check_name:
                # The incident's own rate is the one that looks worst under the new version, which may be noise.
                others = list(harms.items())[1:]
                harms = {first.failure.harm: first.title} | {k: v for k, v in others if k != first.failure.harm}
            scope = f"over the whole period{'' if under == in_title else under}"
            if reach := first.reach:
                opening += f" {capitalized(scope)}, {reach[0].lower()}{reach[1:]}"
            for each in finding.harms[1:]:
                harms.setdefault(each.failure.harm if each.rates else "ecce", each.title)
            chart = finding_chart(finding, f", {scope}")
            if lead.onset_window > self._reported.pooled.periods[part].first_window:
                chart = replace(chart, note=f"{_DILUTED} {chart.note}")
            # The whole period can pass in a segment where an incident began lately.
            incidents = (each.incident for each in self._incidents.standings)
            is_outdated = any(other.segment and other.is_within(lead) for other in incidents)
            charts, folded = drawable(chart), f"{'' if is_outdated else finding.by_segment} {finding.folded}".strip()
        title, *more = harms.values()
        behind = list(dict.fromkeys(peers(each.attributes, each.group_values) for each in thread.of_peers))
        also = f"The same comparison has opened incidents for {joined(behind, 3)}." if behind else ""
        lines = [opening, " ".join(filter(None, [*(f"{harm}." for harm in more), also, folded])), self._fix(lead)]
        if not lead.resolved_window:
            lines.append(self._incidents.describe_action(standing.action, lead) if standing.action else "")
            lines.append(f"What to do: {wording.next_step(lead, monitor)}" if standing.is_alarming else "")
        return Callout(badge_of(standing), title + in_title, list(filter(None, lines)), charts)

    def _versions_of(self, thread: _Thread) -> list[str]:
        """The one to name comes first. Nothing is laid at a new version's door before its own rows show it."""
        lead, versions = thread.lead, thread.lead.model_versions
        if lead.resolved_window:
            return versions
        is_proved = any(self._version(problem) in versions[-1:] for problem in thread.problems)
        is_awaited = lead.awaiting_evidence == "new version" and not is_proved and len(versions) > 1
        return versions[-2::-1] if is_awaited else versions[::-1]

    def _finding_of(self, thread: _Thread) -> Finding | None:
        """The period's view of the lead's group, starting with the lead's check. That need not fail over the period."""
        view, lead = self._view, thread.lead
        own = [problem for problem in thread.problems if view.groups.names[problem.group] == lead.group]
        own.sort(key=lambda problem: view.latest_first.index(view.groups.part[problem.group]))
        found = (self._reported.find(lead.group, version) for version in self._versions_of(thread))
        if not own and (group := next((group for group in found if group is not None), None)) is not None:
            own = [Problem(group)]
        if not own:
            return None
        problem, check = own[0], lead.check_name
        # The count and the chart follow the first failure, so it must be of the harm that the title names.
        rate = harm_of_rate(lead.metric or "")
        failures = sorted(problem.own, key=lambda failure: (failure.check != check, failure.harm != rate))
        is_told = any(failure.check == check or failure.harm == rate for failure in failures)
        if not is_told and check in view.position and (k := view.position[check][problem.group]) >= 0:
            verdicts = view.judgement.checks[check]
            has_comparison = verdicts.cause[k] in BY_INTERVAL and verdicts.peer[k] != problem.group
            failures[:0] = failures_at(verdicts, [int(k)]) if has_comparison else []
        past = bool(lead.resolved_window) or self._is_past(problem)
        return Finding(view.judgement, replace(problem, own=failures), past) if failures else None

    def _has_figures(self, incident: Incident) -> bool:
        return incident.observed is not None and self._incidents.may_show(incident)

    def _first_line(self, incident: Incident) -> str:
        monitor = self._reported.monitor
        if incident.kind == "silence":
            return wording.finding(incident, monitor)
        size = wording.size(incident, monitor, interval=False) if self._has_figures(incident) else ""
        return " ".join(filter(None, [f"{wording.period(incident, monitor)}.", size, *wording.caveats(incident)]))

    def _fix(self, incident: Incident) -> str:
        """Whether it is over, and whether a change of model did that."""
        before, *later = incident.model_versions or [""]
        if incident.is_all_clear:
            starts = [period for period in self._reported.pooled.periods if period.model_version != before]
            assert incident.resolved_window
            new = [
                p.model_version for p in starts if incident.opened_window < p.first_window <= incident.resolved_window
            ]
            # A gap that went on under the new version was ended by something else.
            check = incident.check_name
            if new and check in CHECKS and self._status(check, incident.group, new[-1]) != FAIL:
                return _FIXES[PASS][1].format(words.version_name(new[-1]))
            return wording.all_clear(incident)
        if not later or incident.resolved_window or incident.awaiting_evidence or incident.is_within_tolerance:
            return ""
        return _FIXES[FAIL][1].format(words.version_name(later[-1]))

    def _of_problem(self, problem: Problem) -> Callout | None:
        view, (check, _, group, _) = self._view, problem.own[0]
        name, since = view.groups.names[group], self._over_time.since(check, group)
        if not self._is_past(problem):
            more = [since, self._lately(self._latest.find(self._version(problem), name, check))]
            if any(self._is_past(p) and view.groups.names[p.group] == name for p in view.problems):
                more.append(_FIXES[FAIL][1].format(words.version_name(self._version(problem))))
            return callout(view, Finding(view.judgement, problem), " ".join(filter(None, more)), scope=WHOLE_PERIOD)
        version = view.versions[view.latest_first[0]]
        statuses = {self._status(failure.check, name, version) for failure in problem.own}
        if FAIL in statuses:
            return None  # the problem under the latest version tells of it
        badge, fix = _FIXES[PASS if statuses == {PASS} else ""]
        found = callout(view, Finding(view.judgement, problem, past=True), scope=WHOLE_PERIOD)
        return replace(found, badge=badge, lines=[*found.lines[:-1], fix.format(words.version_name(version))])

    def _status(self, check: str, name: str, version: str) -> str:
        group = self._reported.find(name, version)
        k = -1 if group is None or check not in self._view.position else self._view.position[check][group]
        return "" if k < 0 else str(self._view.judgement.checks[check].status[k])

    def _lately(self, verdict: RecentVerdict | None) -> str:
        if verdict is None or self._reported.start >= verdict.first_window:
            return ""
        result = {FAIL: "still fails", PASS: "passes"}.get(verdict.status, "is uncertain")
        return f"Over the last {self._latest.span(verdict)}, it {result}."

    def _only_lately(self) -> list[Callout]:
        """A failure of the latest verdicts that neither an incident nor the whole period shows."""
        incidents, view = self._incidents.all, self._view
        failing = [
            verdict
            for verdict in self._latest.failing
            if not any(map(verdict.is_about, incidents))
            and self._status(verdict.check_name, verdict.group, verdict.model_version) != FAIL
        ]
        told = [set(zip(*view.groups.keys[p.group], strict=True)) for p in view.problems if not self._is_past(p)]
        failing = [
            v for v in failing if not any(t <= set(zip(v.attributes, v.group_values, strict=True)) for t in told)
        ]
        if not failing:
            return []
        first = failing[0]
        who = people(first.attributes, first.group_values)
        title = capitalized(wording.harm_of_check(first.check_name, who, self._reported.monitor))
        line = f"That is over the last {self._latest.span(first)}. The whole period does not show it."
        if others := list(dict.fromkeys(verdict.group for verdict in failing if verdict.group != first.group)):
            line += f" Checks also fail lately for {joined(others, 3)}."
        return [Callout(PROBLEM, title, [line, "What to do: see `fairmon status` for its size."])]


def _is_about(incident: Incident, wider: Incident) -> bool:
    """A gap within a segment that has an incident of its own is more than a part of the gap over all rows."""
    if incident.kind == "parity" and incident.segment and not wider.segment:
        return False
    is_inside = incident.group in (wider.group, *wider.explains) or (wider.attributes and incident.is_within(wider))
    return bool(is_inside) and replace(incident, check_name=wider.check_name).overlaps(wider)


def _comparison(incident: Incident) -> tuple[object, ...]:
    return (
        incident.check_name,
        incident.metric,
        incident.attributes,
        incident.reference_group,
        incident.model_versions[-1:],
    )
