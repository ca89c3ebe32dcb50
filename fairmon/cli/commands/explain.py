"""`fairmon explain`."""

import logging
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from fairmon.cli.commands.audit import audit_options, column_value
from fairmon.cli.formats import print_json
from fairmon.errors import InputError
from fairmon.explain import Explanation, explain, explain_incidents

_SHARED = ("model", "only", "quantiles", "seed")
_OWN = ("command", "version", "format", "report", "targets", "config", "monitor")


def execute(arguments: Namespace) -> int:
    logger = logging.getLogger("fairmon")
    logger.addHandler(handler := logging.StreamHandler())
    logger.setLevel(logging.INFO)
    try:
        return _explain(arguments)
    finally:
        logger.removeHandler(handler)


def _explain(arguments: Namespace) -> int:
    options = {name: value for name, value in vars(arguments).items() if name not in _OWN}
    shared = {name: options.pop(name) for name in _SHARED}
    if arguments.group:
        explanations = [_explain_files(arguments, options | shared)]
    else:
        given = [
            f"--{name.replace('_', '-')}" for name, value in options.items() if value is not None and value is not False
        ]
        if files := [target for target in arguments.targets if Path(target).suffix or Path(target).exists()]:
            raise InputError(f"To explain {files[0]}, name its columns as for `audit`: --group, --score and --label.")
        if given:
            raise InputError(f"{given[0]} is for files, with --group. An incident takes its monitor's settings.")
        explanations = explain_incidents(arguments.config, arguments.targets, monitor=arguments.monitor, **shared)
    if arguments.report:
        from fairmon.explain.pages import page_of

        page_of(explanations).write(arguments.report)
        print(f"Wrote {arguments.report}.", file=sys.stderr)
    if arguments.format == "json":
        print_json({"explanations": [explanation.to_dict() for explanation in explanations]})
    else:
        print(f"\n\n{'=' * 40}\n\n".join(map(repr, explanations)) or "No incident is open.")
    return 0


def _explain_files(arguments: Namespace, options: dict[str, Any]) -> Explanation:
    if not arguments.targets:
        raise InputError("Name the file to explain. To explain a monitor's incidents, leave out --group.")
    if arguments.monitor:
        raise InputError("--monitor is for incidents, and --group is for files. Give one of them.")
    for option in ("focus", "against"):
        options[option] = dict(column_value(f"--{option}", text) for text in options[option] or ())
    return explain(arguments.targets, **audit_options(options))
