"""`fairmon compliance`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from fairmon.auditing.api import audit
from fairmon.auditing.compliance.rules import COLUMNS, ComplianceTable, sex_and_race
from fairmon.cli.formats import print_csv, print_json
from fairmon.cli.grammar import (
    OneOf,
    audit_flags,
    command,
    files_argument,
    format_flag,
    report_flag,
)
from fairmon.report.compliance import NOT_ADVICE, SMALL_CELLS, TITLES, compliance_page, notes_on, tables_of
from fairmon.report.page import Cell, Figure
from fairmon.report.terminal import paragraph, table

# These tables count heads, on scores of any scale, and hide no category.
_NOT_FOR_COMPLIANCE = (
    *("label", "positive", "weight", "person", "raw_score", "purpose", "checks", "strict", "labels_for_decision"),
    *("missing_label", "max_rejected_share", "min_cell"),
)


@command
@files_argument
@click.option("--sex", metavar="COL", help="The column of sex, unless a group is named like sex or gender.")
@click.option("--race", metavar="COL", help="The column of race or ethnicity, unless a group is named so.")
@click.option(
    "--rule", type=OneOf(["adverse-impact", "local-law-144"]), help="The default is each that the columns allow."
)
@click.option("--exclude-small", is_flag=True, help="Leave categories under 2% out of Local Law 144's ratios.")
@audit_flags(without=_NOT_FOR_COMPLIANCE)
@format_flag("json", "csv")
@report_flag
def compliance(form: str, report: Path | None, **options: Any) -> int:
    """Make the tables of adverse impact and of New York's Local Law 144. Each FILE has one row for each applicant."""
    tables = _tables(**options)
    # Adverse impact comes first, and has every column.
    columns, rows = COLUMNS[tables[0].rule], [row for found in tables for row in found.rows]
    if form == "json":
        print_json(rows)
    elif form == "csv":
        print_csv(columns, ([row.get(column) for column in columns] for row in rows))
    stream = sys.stdout if form == "table" else sys.stderr
    for found in tables:
        if form == "table":
            _print(found)
        print(*(paragraph(note, hanging=2) for note in notes_on(found)), "", sep="\n", file=stream)
    print(paragraph(f"{NOT_ADVICE} {SMALL_CELLS}"), file=stream)
    if report:
        compliance_page(tables).write(report)
        print(f"Wrote {report}.", file=sys.stderr)
    return 0


def _tables(
    files: Sequence[str],
    groups: list[str] | None,
    sex: str | None,
    race: str | None,
    rule: str | None,
    exclude_small: bool,
    **options: Any,
) -> Sequence[ComplianceTable]:
    result = audit(files, groups=[name for name in (sex, race, *(groups or ())) if name], raw_score=True, **options)
    has_decision, tables = result.spec.has_decision, []
    if rule == "adverse-impact" or (has_decision and not rule):
        tables.append(result.adverse_impact())
    if rule == "local-law-144" or (not rule and (sex or race or not tables or all(sex_and_race(result.spec.groups)))):
        tables.append(result.local_law_144(sex=sex, race=race, exclude_small=exclude_small))
    return tables


def _print(found: ComplianceTable) -> None:
    def text(cell: Cell) -> str:
        return cell.text if isinstance(cell, Figure) else cell if isinstance(cell, str) else f"{cell:,}"

    for part in tables_of(found):
        print(paragraph(f"{TITLES[found.rule]}. {part.title}"))
        print(table(part.header, [list(map(text, row)) for row in part.rows], range(1, len(part.header))), end="\n\n")
