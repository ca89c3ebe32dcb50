"""What the commands' grammars share."""

from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path

# Adds a command, given its name and purpose. It is run by `execute` in the module fairmon.cli.NAME.
NewCommand = Callable[[str, str], ArgumentParser]


def config_option(command: ArgumentParser) -> None:
    command.add_argument(
        "-c", "--config", metavar="FILE", type=Path, default=Path("fairmon.toml"), help="default: %(default)s"
    )


def monitor_option(command: ArgumentParser) -> None:
    command.add_argument("--monitor", metavar="NAME", help="needed when the configuration has several")


def format_option(command: ArgumentParser) -> None:
    command.add_argument("--format", choices=("table", "json", "csv"), default="table")
