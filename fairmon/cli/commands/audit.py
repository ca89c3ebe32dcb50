"""`fairmon audit`."""

import sys
from pathlib import Path
from typing import Any

import fairmon
from fairmon.cli.formats import print_csv, print_json
from fairmon.cli.grammar import audit_flags, command, files_argument, format_flag, report_flag

_CSV_COLUMNS = (
    *("attributes", "group_values", "metric", "value", "check_name", "observed"),
    *("ci_low", "ci_high", "n", "tolerance", "status", "reference", "reason"),
)


@command
@files_argument
@audit_flags()
@format_flag("json", "csv", "markdown")
@report_flag
def audit(files: tuple[str, ...], form: str, report: Path | None, **options: Any) -> int:
    """Measure and check scores or decisions, once. A FILE is Parquet, CSV, JSON Lines, Excel, a glob or a folder."""
    result = fairmon.audit(files, **options)
    # Before printing, which ends the program if a reader such as `head` stops early.
    if report:
        result.write_report(report)
        print(f"Wrote {report}.", file=sys.stderr)
    if form == "json":
        print_json(result.to_dict())
    elif form == "csv":
        # The account of rows has other columns, so it goes to stderr with the rules.
        tables = result.to_dict()
        rows = [*tables["metrics"], *tables["checks"]]
        print_csv(_CSV_COLUMNS, ([row.get(column) for column in _CSV_COLUMNS] for row in rows))
    else:
        print(result.to_markdown() if form == "markdown" else result)
    if form in ("json", "csv"):
        print(*result.rules, sep="\n", file=sys.stderr)
    return int(result.failed)
