"""`fairmon study`."""

import re
import sys
from argparse import Namespace

from fairmon.cli.formats import print_csv, print_json
from fairmon.errors import InputError
from fairmon.study import run_study

_PLURALS = {"files": "data", "group": "groups", "feature": "features", "model": "models", "method": "methods"}
_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600}


def execute(arguments: Namespace) -> int:
    options = {_PLURALS.get(name, name): value for name, value in vars(arguments).items() if value is not None}
    for name in ("command", "version", "format", "report"):
        options.pop(name, None)
    if arguments.budget is not None:
        options["budget"] = _seconds(arguments.budget)
    if arguments.report and arguments.report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report {arguments.report}: name an HTML file, such as study.html.")
    result = run_study(**options, progress=lambda line: print(line, file=sys.stderr, flush=True))
    if arguments.format == "json":
        print_json(result.to_dict())
    elif arguments.format == "csv":
        print_csv(list(result.methods.columns), (list(row.values()) for row in result.to_dict()["methods"]))
    else:
        print(result)
    if arguments.report:
        result.report(arguments.report)
        print(f"Wrote {arguments.report}.", file=sys.stderr)
    return 0


def _seconds(text: str) -> float:
    if not (match := re.fullmatch(r"(\d+\.?\d*) ?(s|m|min|h)?", text.strip().lower())):
        raise InputError(f"--budget {text}: write seconds, minutes or hours, as in 90s, 20m or 2h.")
    return float(match[1]) * _SECONDS[match[2] or "s"]
