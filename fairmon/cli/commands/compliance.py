"""`fairmon compliance`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from fairmon.api import audit
from fairmon.auditing.compliance.categories import sex_and_race
from fairmon.auditing.compliance.rules import COLUMNS, ComplianceTable
from fairmon.cli.formats import format_flag, print_as
from fairmon.cli.grammar import OneOf, audit_flags, command, files_argument, report_flag
from fairmon.report.compliance import compliance_page, compliance_summary

# These tables count heads, on scores of any scale, and hide no category.
_NOT_FOR_COMPLIANCE = (
    *(
        "label",
        "positive",
        "weight",
        "person",
        "raw_score",
        "score_of",
        "purpose",
        "checks",
        "strict",
        "labels_for_decision",
    ),
    *("missing_label", "max_rejected_share", "min_cell"),
)


@command
@files_argument
@click.option("--sex", metavar="COL", help="The column of sex, unless a group is named like sex or gender.")
@click.option("--race", metavar="COL", help="The column of race or ethnicity, unless a group is named so.")
@click.option("--ethnicity", metavar="COL", help="A column that says who is Hispanic or Latino, beside that of race.")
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
    # Before printing, which ends the program if a reader such as `head` stops early.
    if report:
        compliance_page(tables).write(report)
        print(f"Wrote {report}.", file=sys.stderr)
    print_as(
        form,
        lambda: compliance_summary(tables),
        json=lambda: rows,
        csv=lambda: (columns, ([row.get(column) for column in columns] for row in rows)),
    )
    if form in ("json", "csv"):
        print(compliance_summary(tables, with_tables=False).text(), file=sys.stderr)
    return 0


def _tables(
    files: Sequence[str],
    groups: list[str] | None,
    sex: str | None,
    race: str | None,
    ethnicity: str | None,
    rule: str | None,
    exclude_small: bool,
    **options: Any,
) -> Sequence[ComplianceTable]:
    named = [name for name in (sex, race, ethnicity) if name]
    result = audit(files, groups=[*named, *(groups or ())], raw_score=True, **options)
    has_decision, tables = result.spec.has_decision, []
    if rule == "adverse-impact" or (has_decision and not rule):
        tables.append(result.adverse_impact())
    if rule == "local-law-144" or (not rule and (named or not tables or all(sex_and_race(result.spec.groups)))):
        tables.append(result.local_law_144(sex=sex, race=race, ethnicity=ethnicity, exclude_small=exclude_small))
    return tables
