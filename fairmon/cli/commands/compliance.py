"""`fairmon compliance`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from fairmon.api import audit
from fairmon.auditing.compliance.categories import sex_and_race
from fairmon.auditing.compliance.publication import PUBLICATION_OPTIONS, Publication
from fairmon.auditing.compliance.rules import LOCAL_LAW_144, ComplianceTable, refuse_inferred_groups
from fairmon.cli.formats import format_flag, print_as, say_aside
from fairmon.cli.grammar import OneOf, audit_flags, command, files_argument, flags_for, given, report_flag
from fairmon.config.programme import TREATMENT_OPTIONS
from fairmon.config.tasks import refuse_task_in
from fairmon.errors import InputError
from fairmon.report.compliance import compliance_page, compliance_summary, is_for_publication
from fairmon.report.published_summary import flags_to_finish
from fairmon.text import joined

# These tables count heads, on scores of any scale, and hide no category.
_NOT_FOR_COMPLIANCE = (
    *(
        "label",
        "positive",
        "weight",
        "controls",
        "person",
        "raw_score",
        "score_of",
        "purpose",
        "checks",
        "strict",
        "labels_for_decision",
    ),
    *("missing_label", "max_rejected_share", "min_cell", "outcome_name", *TREATMENT_OPTIONS),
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
@flags_for(list(PUBLICATION_OPTIONS.values()))
@audit_flags(without=_NOT_FOR_COMPLIANCE)
@format_flag("json", "csv")
@report_flag
def compliance(form: str, report: Path | None, **options: Any) -> int:
    """Make the tables of adverse impact and of New York's Local Law 144. Each FILE has one row for each applicant.

    The page of Local Law 144 alone is the summary to publish. The options from --employer to --exclusion-reason
    complete it, and any of them chooses that rule.
    """
    statements = given({key: options.pop(key) for key in PUBLICATION_OPTIONS})
    if statements:
        if options["rule"] == "adverse-impact":
            flag = PUBLICATION_OPTIONS[next(iter(statements))].flag
            raise InputError(f"{flag} is for the summary under Local Law 144. Leave out --rule adverse-impact.")
        options["rule"] = "local-law-144"
    publication = Publication(**statements)
    tables = _tables(**options)
    # Adverse impact comes first, and has every column.
    columns, rows = tables[0].columns, [row for found in tables for row in found.rows]
    # Before printing, which ends the program if a reader such as `head` stops early.
    if report:
        compliance_page(tables, publication).write(report)
        print(f"Wrote {report}.", file=sys.stderr)
    prints_publication = form in ("html", "markdown") and is_for_publication(tables)
    print_as(
        form,
        lambda: compliance_page(tables, publication) if prints_publication else compliance_summary(tables),
        json=lambda: rows,
        csv=lambda: (columns, ([row.get(column) for column in columns] for row in rows)),
    )
    if form in ("json", "csv") or prints_publication:
        print(compliance_summary(tables, with_tables=False).text(), file=sys.stderr)
    if tables[-1].rule == LOCAL_LAW_144 and (report or prints_publication):
        if flags := flags_to_finish(tables[-1], publication):
            say_aside(f"For a summary that is fit to publish under Local Law 144, add {joined(flags)}.")
    elif statements:
        say_aside("To write the summary for publication, add --report FILE.html.")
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
    is_regression = options["task"] == "regression"
    if not is_regression:
        refuse_task_in(options, "The compliance tables")
    named = [name for name in (sex, race, ethnicity) if name]
    if rule == "local-law-144" or (named and not rule):
        refuse_inferred_groups(options["group_probabilities"])
    result = audit(files, groups=[*named, *(groups or ())], raw_score=not is_regression, **options)
    has_decision, tables = result.spec.has_decision, []
    if result.spec.estimated:
        return [result.adverse_impact()]
    if rule == "adverse-impact" or (has_decision and not rule):
        tables.append(result.adverse_impact())
    if rule == "local-law-144" or (not rule and (named or not tables or all(sex_and_race(result.spec.groups)))):
        tables.append(result.local_law_144(sex=sex, race=race, ethnicity=ethnicity, exclude_small=exclude_small))
    return tables
