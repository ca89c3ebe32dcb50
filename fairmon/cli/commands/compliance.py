"""`fairmon compliance`."""

import sys
from argparse import Namespace
from collections.abc import Sequence

from fairmon.auditing.api import audit
from fairmon.auditing.compliance.rules import COLUMNS, ComplianceTable, sex_and_race
from fairmon.cli.commands.audit import audit_options
from fairmon.cli.formats import print_csv, print_json
from fairmon.report.compliance import NOT_ADVICE, SMALL_CELLS, TITLES, compliance_page, notes_on, tables_of
from fairmon.report.page import Cell, Figure
from fairmon.report.terminal import paragraph, table

_AUDIT_OPTIONS = (
    *("score", "decision", "threshold", "selected", "favorable", "reference"),
    *("where", "crossing", "band", "unknown", "decimal"),
)


def execute(arguments: Namespace) -> int:
    tables = _tables(arguments)
    # Adverse impact comes first, and has every column.
    columns, rows = COLUMNS[tables[0].rule], [row for found in tables for row in found.rows]
    if arguments.format == "json":
        print_json(rows)
    elif arguments.format == "csv":
        print_csv(columns, ([row.get(column) for column in columns] for row in rows))
    stream = sys.stdout if arguments.format == "table" else sys.stderr
    for found in tables:
        if arguments.format == "table":
            _print(found)
        print(*(paragraph(note, hanging=2) for note in notes_on(found)), "", sep="\n", file=stream)
    print(paragraph(f"{NOT_ADVICE} {SMALL_CELLS}"), file=stream)
    if arguments.report:
        compliance_page(tables).write(arguments.report)
        print(f"Wrote {arguments.report}.", file=sys.stderr)
    return 0


def _tables(arguments: Namespace) -> Sequence[ComplianceTable]:
    sex, race, rule = arguments.sex, arguments.race, arguments.rule
    groups = [name for name in (sex, race, *arguments.group) if name]
    given = {name: getattr(arguments, name) for name in _AUDIT_OPTIONS} | {"group": groups, "check": None}
    result = audit(arguments.files, raw_score=True, **audit_options(given))
    has_decision, tables = result.spec.has_decision, []
    if rule == "adverse-impact" or (has_decision and not rule):
        tables.append(result.adverse_impact())
    if rule == "local-law-144" or (not rule and (sex or race or not tables or all(sex_and_race(result.spec.groups)))):
        tables.append(result.local_law_144(sex=sex, race=race, exclude_small=arguments.exclude_small))
    return tables


def _print(found: ComplianceTable) -> None:
    def text(cell: Cell) -> str:
        return cell.text if isinstance(cell, Figure) else cell if isinstance(cell, str) else f"{cell:,}"

    for part in tables_of(found):
        print(paragraph(f"{TITLES[found.rule]}. {part.title}"))
        print(table(part.header, [list(map(text, row)) for row in part.rows], range(1, len(part.header))), end="\n\n")
