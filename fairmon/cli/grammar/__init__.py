"""The command line's grammar. It imports nothing heavy, so that help is instant."""

import argparse
import re
import sys
from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NoReturn

from fairmon.cli.grammar import auditing, explaining, models, operating, reporting, starting, stores, study
from fairmon.errors import InputError, nearest, suggestion

_EXIT_STATUS = "exit status: 0 nothing failed, 1 a check failed, 2 bad input, 3 an operational fault"


class _Parser(argparse.ArgumentParser):
    """It answers a mistyped command, option or value with the nearest one."""

    _given: Sequence[str] = ()

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        self._given = sys.argv[1:] if args is None else args
        parsed, rest = super().parse_known_args(args, namespace)
        # Here, and not in the root parser, which does not know a command's options.
        if rest:
            self.error(f"unrecognized arguments: {' '.join(rest)}")
        return parsed, rest

    def error(self, message: str) -> NoReturn:
        # A mistyped option comes first, since it may be why a required one is missing.
        known = [option for option in self._option_string_actions if option.startswith("--")]
        for word in takewhile("--".__ne__, self._given):
            typed = word.partition("=")[0]
            is_unknown = re.fullmatch(r"--?[a-z][\w-]+", typed) and not any(o.startswith(typed) for o in known)
            if is_unknown and (match := nearest(typed.lstrip("-"), (option[2:] for option in known))):
                raise InputError(f"there is no option {typed}. Did you mean --{match}?")
        raise InputError(f"{message}. See `{self.prog} --help`.")

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        if action.choices is not None and value not in action.choices:
            what = f"{action.option_strings[-1]} has no value" if action.option_strings else "there is no command"
            raise InputError(f"{what} {value!r}. {suggestion(str(value), map(str, action.choices))}")


def parser() -> argparse.ArgumentParser:
    root = _Parser(prog="fairmon", description="Watch production classifiers for unfairness.", epilog=_EXIT_STATUS)
    root.add_argument("--version", action="store_true", help="print the version")
    commands = root.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        description = f"{purpose[0].upper()}{purpose[1:]}."
        return commands.add_parser(name, help=purpose, description=description, epilog=_EXIT_STATUS)

    for area in (starting, auditing, operating, reporting, explaining, models, study, stores):
        area.add_commands(command)
    return root
