"""Compliance tables in full, with every category however small."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike

from fairmon.auditing.compliance.rules import ComplianceTable
from fairmon.ingest.fates import describe_fates
from fairmon.report.page import Block, Facts, Items, Page, Section
from fairmon.report.sections.compliance import NOT_ADVICE, TITLES, blocks_of, notes_on, tables_of
from fairmon.report.sections.method import made_by, settings, utc_now
from fairmon.text import joined, plural

SMALL_CELLS = "They show every category, however small, as the rules demand, so they can reveal individuals."


class PrintableTable(ComplianceTable):
    """A table that can also be written as a page."""

    def write_report(self, path: str | PathLike[str]) -> None:
        compliance_page([self]).write(path)


def compliance_page(tables: Sequence[ComplianceTable]) -> Page:
    counts = tables[0].counts
    facts = settings(counts.spec) | made_by(utc_now())
    if counts.spec.score:
        facts["Score"] = counts.spec.score
    sections = [
        *(Section(TITLES[table.rule], blocks_of(table)) for table in tables),
        Section("Data quality", [Items(lines)] if (lines := describe_fates(counts.rows)) else []),
        Section("Provenance", [Facts(facts)]),
    ]
    subtitle = f"{plural(int(counts.n.sum()), 'row')} by {joined(counts.spec.groups)}"
    return Page("Compliance tables", f"{NOT_ADVICE} {SMALL_CELLS}", [s for s in sections if s.blocks], subtitle)


def compliance_summary(tables: Sequence[ComplianceTable], *, with_tables: bool = True) -> Page:
    """What the command prints. Without the tables, it is what must be said beside their JSON or CSV."""
    blocks: list[Block] = []
    said: list[str] = []
    for table in tables:
        if with_tables:
            blocks += [replace(part, title=f"{TITLES[table.rule]}. {part.title}") for part in tables_of(table)]
        notes = [note for note in notes_on(table) if note not in said]
        blocks.append(Items(notes))
        said += notes
    return Page.of(*blocks, Items(describe_fates(tables[0].counts.rows)), f"{NOT_ADVICE} {SMALL_CELLS}")
