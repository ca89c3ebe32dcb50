"""Compliance tables in full, with every category however small."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike

from fairmon.auditing.compliance.publication import PUBLICATION_OPTIONS, Publication
from fairmon.auditing.compliance.rules import LOCAL_LAW_144, ComplianceTable
from fairmon.errors import InputError, suggestion
from fairmon.ingest.fates import describe_fates
from fairmon.report.page import Block, Facts, Items, Page, Section
from fairmon.report.published_summary import published_summary
from fairmon.report.sections.compliance import NOT_ADVICE, TITLES, blocks_of, notes_on, tables_of
from fairmon.report.sections.estimated_groups import with_notice
from fairmon.report.sections.method import made_by, settings, utc_now
from fairmon.text import joined, plural

SMALL_CELLS = "They show every category, however small, as the rules demand, so they can reveal individuals."


class PrintableTable(ComplianceTable):
    """A table that can also be written as a page."""

    def write_report(self, path: str | PathLike[str], **statements: object) -> None:
        """For Local Law 144, this is the summary to publish, and `statements` are its employer, tool and so on."""
        for key in statements:
            if self.rule != LOCAL_LAW_144:
                raise InputError(
                    f"{key} is for the summary under Local Law 144, and these are tables of adverse impact."
                )
            if key not in PUBLICATION_OPTIONS:
                raise InputError(f"there is no option {key!r}. {suggestion(key, PUBLICATION_OPTIONS)}")
        given = {key: str(value) for key, value in statements.items() if value is not None}
        compliance_page([self], Publication(**given)).write(path)


def is_for_publication(tables: Sequence[ComplianceTable]) -> bool:
    return [table.rule for table in tables] == [LOCAL_LAW_144]


def compliance_page(tables: Sequence[ComplianceTable], publication: Publication) -> Page:
    if is_for_publication(tables):
        return published_summary(tables[0], publication)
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
    lead = with_notice(f"{NOT_ADVICE} {SMALL_CELLS}", counts.spec)
    return Page("Compliance tables", lead, [s for s in sections if s.blocks], subtitle)


def compliance_summary(tables: Sequence[ComplianceTable], *, with_tables: bool = True) -> Page:
    """What the command prints. Without the tables, it is what must be said beside their JSON or CSV."""
    blocks: list[Block] = []
    said: list[str] = []
    for table in tables:
        if with_tables:
            blocks += [replace(part, title=f"{TITLES[table.rule]}. {part.title}") for part in tables_of(table)]
        notes = [note for note in map(str, notes_on(table)) if note not in said]
        blocks.append(Items(notes))
        said += notes
    return Page.of(*blocks, Items(describe_fates(tables[0].counts.rows)), f"{NOT_ADVICE} {SMALL_CELLS}")
