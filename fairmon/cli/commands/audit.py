"""`fairmon audit`."""

import sys
from argparse import Namespace
from typing import Any

from fairmon.auditing.api import audit
from fairmon.cli.formats import print_csv, print_json
from fairmon.config.options import Tolerance
from fairmon.errors import InputError

_CSV_COLUMNS = (
    *("attributes", "group_values", "metric", "value", "check_name", "observed"),
    *("ci_low", "ci_high", "n", "tolerance", "status", "reference", "reason"),
)


def execute(arguments: Namespace) -> int:
    options = dict(vars(arguments))
    for name in ("command", "version", "format", "report"):
        del options[name]
    result = audit(options.pop("files"), **audit_options(options))
    # Before printing, which ends the program if a reader such as `head` stops early.
    if arguments.report:
        result.write_report(arguments.report)
        print(f"Wrote {arguments.report}.", file=sys.stderr)
    if arguments.format == "json":
        print_json(result.to_dict())
    elif arguments.format == "csv":
        rows = (row for rows in result.to_dict().values() for row in rows)
        print_csv(_CSV_COLUMNS, ([row.get(column) for column in _CSV_COLUMNS] for row in rows))
    else:
        print(result.to_markdown() if arguments.format == "markdown" else result)
    if arguments.format in ("json", "csv"):
        print(*result.rules, sep="\n", file=sys.stderr)
    return int(result.failed)


def audit_options(given: dict[str, Any]) -> dict[str, Any]:
    """From the command line's forms to those of `fairmon.audit`. Other options pass through."""
    options = dict(given)
    checks, references = options.pop("check"), options.pop("reference")
    options["groups"], options["crossings"] = options.pop("group"), options.pop("crossing")
    options["bands"] = dict(map(_band, options.pop("band") or ()))
    options["checks"] = checks and dict(map(_check, checks))
    options["reference"] = references and dict(column_value("--reference", text) for text in references)
    return options


def _check(text: str) -> tuple[str, Tolerance]:
    name, _, tolerance = text.partition("=")
    try:
        return name.replace("-", "_"), float(tolerance) if tolerance else "auto"
    except ValueError as error:
        raise InputError(f"--check {text}: the tolerance must be a number, as in calibration=0.03.") from error


def _band(text: str) -> tuple[str, list[float]]:
    column, _, edges = text.rpartition("=")
    try:
        return column.strip(), [float(edge) for edge in edges.split(",")]
    except ValueError as error:
        raise InputError(f"--band {text}: write the column and the edges, as in age=25,60.") from error


def column_value(option: str, text: str) -> tuple[str, str]:
    column, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"{option} {text}: write the column too, as in race=White.")
    return column.strip(), value
