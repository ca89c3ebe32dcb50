"""The command line's grammar. It imports nothing heavy, so that help is instant."""

import argparse
from typing import NoReturn

from fairmon.cli.grammar import auditing, explaining, models, operating, reporting, starting, stores, study
from fairmon.errors import InputError

_EXIT_STATUS = "exit status: 0 nothing failed, 1 a check failed, 2 bad input, 3 an operational fault"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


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
