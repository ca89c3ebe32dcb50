"""`fairmon audit`."""

import sys
from pathlib import Path
from typing import Any

import fairmon
from fairmon.cli.formats import HeaderAndRows, format_flag, print_as
from fairmon.cli.grammar import audit_flags, command, files_argument, report_flag

_CSV_COLUMNS = (
    *("attributes", "group_values", "metric", "value", "check_name", "observed"),
    *("ci_low", "ci_high", "n", "tolerance", "status", "reference", "reason", "segment", "class_name"),
)


@command
@files_argument
@audit_flags()
@format_flag("json", "csv")
@report_flag
def audit(files: tuple[str, ...], form: str, report: Path | None, **options: Any) -> int:
    """Measure and check scores or decisions, once. A FILE is Parquet, CSV, JSON Lines, Excel, a glob or a folder."""
    result = fairmon.audit(files, **options)
    # Before printing, which ends the program if a reader such as `head` stops early.
    if report:
        result.write_report(report)
        print(f"Wrote {report}.", file=sys.stderr)
    print_as(form, lambda: result.page(form), json=result.to_dict, csv=lambda: _as_csv(result.to_dict()))
    if form in ("json", "csv"):
        print(*result.rules, sep="\n", file=sys.stderr)
    return int(result.failed)


def _as_csv(tables: dict[str, list[dict[str, Any]]]) -> HeaderAndRows:
    """The account of rows has other columns, so it is left to the rules on standard error."""
    rows = [*tables["metrics"], *tables["checks"]]
    columns = (*_CSV_COLUMNS, "estimated") if "estimated" in rows[0] else _CSV_COLUMNS
    return columns, ([row.get(column) for column in columns] for row in rows)
