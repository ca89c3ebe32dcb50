"""What `explain` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

from fairmon.explain.finding import Finding, joined
from fairmon.report.terminal import paragraph

NOTHING_FAILED = "No check fails on these rows."
NO_CAUSE = "No cause stands out in the analyses that ran."


@dataclass(frozen=True)
class Problem:
    statement: str
    causes: Sequence[str]  # the most telling first


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """Print it for the likely cause in plain words. `explanation["qpd"]` is one analysis's Finding."""

    subject: str
    problems: Sequence[Problem]
    findings: Mapping[str, Finding]
    skipped: Mapping[str, str]  # for each analysis that could not run, what it lacks
    notes: Sequence[str]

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
    def other_finds(self) -> list[str]:
        """With nothing failed, what stood out all the same."""
        return [] if self.problems else [found.cause for found in self.findings.values() if found.cause]

    def to_dict(self) -> dict[str, Any]:
        return {
            "subject": self.subject,
            "problems": [{"statement": p.statement, "causes": list(p.causes)} for p in self.problems],
            "findings": {name: finding.to_dict() for name, finding in self.findings.items()},
            "skipped": dict(self.skipped),
            "notes": list(self.notes),
        }

    def write_report(self, path: str | PathLike[str]) -> None:
        from fairmon.explain.pages import page_of

        page_of([self]).write(path)

    def _repr_html_(self) -> str:
        from fairmon.explain.pages import page_of

        return page_of([self]).fragment()

    def __repr__(self) -> str:
        def lead(statement: str, heading: str, causes: Sequence[str]) -> str:
            items = [paragraph(f"- {cause}", indent=2, hanging=2) for cause in causes]
            return "\n".join([paragraph(statement), *([heading] if items else []), *items])

        leads = [lead(problem.statement, "Likely cause:", self.causes_of(problem)) for problem in self.problems]
        sections = [
            *(leads or [lead(NOTHING_FAILED, "Worth a look:", self.other_finds)]),
            *map(repr, self.findings.values()),
            "\n".join(paragraph(line, hanging=2) for line in self.footnotes),
        ]
        return "\n\n".join(filter(None, sections))
