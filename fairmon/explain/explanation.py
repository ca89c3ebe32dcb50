"""What `explain` returns, and its pages."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from os import PathLike
from typing import Any

from fairmon.explain.charts import charted_section, trace_blocks
from fairmon.explain.finding import Finding
from fairmon.explain.trace import Trace
from fairmon.ingest.fates import RowCount
from fairmon.report.page import Badge, Block, Callout, Items, Page, Section
from fairmon.text import joined, plural

_NO_INCIDENT = "No incident is open."
_FAILS = Badge("fail", "Fails")
NOTHING_FAILED = "No check fails on these rows."
NO_CAUSE = "No cause stands out in the analyses that ran."


@dataclass(frozen=True)
class Problem:
    check: str
    statement: str
    harm: str = ""  # in a few plain words
    causes: Sequence[str] = ()  # the most telling first
    trace: Trace | None = None
    is_traceable: bool = True  # false when it is not about the class that is explained

    def to_dict(self) -> dict[str, Any]:
        return {"statement": self.statement, "causes": list(self.causes), "trace": self.trace and self.trace.to_dict()}


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """Print it for the likely cause in plain words. `explanation["qpd"]` is one analysis's Finding."""

    subject: str
    problems: Sequence[Problem]
    findings: Mapping[str, Finding]
    skipped: Mapping[str, str]  # for each analysis that could not run, what it lacks
    notes: Sequence[str]
    rows: Sequence[RowCount] = ()  # what became of the rows that were read
    class_name: str | None = None  # of a multiclass model, the class that is explained against the rest

    def __getitem__(self, name: str) -> Finding:
        return self.findings[name]

    @property
    def footnotes(self) -> list[str]:
        by_lack: dict[str, list[str]] = {}
        for name, lack in self.skipped.items():
            by_lack.setdefault(lack, []).append(name)
        return [*(f"Not run ({lack}): {joined(names)}." for lack, names in by_lack.items()), *self.notes]

    def causes_of(self, problem: Problem) -> Sequence[str]:
        return problem.causes or ([NO_CAUSE] if self.findings else [])

    @property
    def nothing_failed(self) -> str:
        return f"No check of class {self.class_name} fails on these rows." if self.class_name else NOTHING_FAILED

    @property
    def other_finds(self) -> list[str]:
        """With nothing failed, what stood out all the same."""
        return [] if self.problems else [found.cause for found in self.findings.values() if found.cause]

    def to_dict(self) -> dict[str, Any]:
        return {
            "subject": self.subject,
            "class_name": self.class_name,
            "problems": [problem.to_dict() for problem in self.problems],
            "findings": {name: finding.to_dict() for name, finding in self.findings.items()},
            "skipped": dict(self.skipped),
            "notes": list(self.notes),
            "rows": [asdict(count) for count in self.rows],
        }

    def write_report(self, path: str | PathLike[str]) -> None:
        report_page([self]).write(path)

    def _repr_html_(self) -> str:
        return report_page([self]).fragment()

    def __repr__(self) -> str:
        return brief_page([self]).text()


def _without_repeats(explanations: Sequence[Explanation]) -> Iterator[tuple[Explanation, list[Finding], list[str]]]:
    """Each with the findings and footnotes that no earlier one has. One fault opens several incidents."""
    said: set[str] = set()
    for explanation in explanations:
        findings = [found for found in explanation.findings.values() if repr(found) not in said]
        yield explanation, findings, [note for note in explanation.footnotes if note not in said]
        said |= {*map(repr, findings), *explanation.footnotes}


def brief_page(explanations: Sequence[Explanation]) -> Page:
    """For a terminal: each problem's causes, and then its evidence."""

    def lead(statement: str, heading: str, causes: Sequence[str]) -> Items:
        return Items(causes, f"{statement} {heading}" if causes else statement, dashes=True)

    sections = []
    for explanation, findings, footnotes in _without_repeats(explanations):
        leads = [lead(each.statement, "Likely cause:", explanation.causes_of(each)) for each in explanation.problems]
        sections.append(
            Section("", leads or [lead(explanation.nothing_failed, "Worth a look:", explanation.other_finds)])
        )
        sections += [found.brief_section for found in findings]
        sections.append(Section("", [Items(footnotes)]))
    return Page("", "" if explanations else _NO_INCIDENT, sections)


def report_page(explanations: Sequence[Explanation]) -> Page:
    """All causes first, and then the evidence with charts."""
    problems = [problem for explanation in explanations for problem in explanation.problems]
    leads: list[Block] = []
    sections = []
    for explanation, findings, footnotes in _without_repeats(explanations):
        for problem in explanation.problems:
            if len(problems) > 1:
                title, *lines = filter(None, (problem.harm, problem.statement))
                leads.append(Callout(_FAILS, title, lines))
            leads += _cause_blocks(problem, explanation.causes_of(problem))
        if not explanation.problems:
            leads.append(Callout(Badge("neutral", "No failure"), explanation.nothing_failed, explanation.other_finds))
        part = explanation.subject.capitalize() if len(explanations) > 1 else ""
        sections += [charted_section(found, part) for found in findings]
        if footnotes:
            sections.append(Section("Notes", [Items(footnotes)], part))
    lead = f"{plural(len(problems), 'problem')} to explain." if explanations else _NO_INCIDENT
    badge = None
    if len(problems) == 1:
        (problem,) = problems
        lead, badge = problem.statement, Badge("fail", f"{problem.harm}.") if problem.harm else None
    caveat = "Associations in the logged rows: they say where to look, and prove no cause."
    return Page("Why it fails" if problems else "What stands out", lead, [Section("", leads), *sections], caveat, badge)


def _cause_blocks(problem: Problem, causes: Sequence[str]) -> list[Block]:
    """The charts come as soon as they can, so that they are on the first screen."""
    headline, charts = (problem.trace.headline, trace_blocks(problem.trace)) if problem.trace else (None, [])
    said = [headline, *causes] if headline else causes
    if not said:
        return charts
    badge = Badge("neutral", "Likely cause" if problem.causes else "No cause")
    return [Callout(badge, said[0], said[1:2]), *charts, *([Items(said[2:], "More evidence")] if said[2:] else [])]
