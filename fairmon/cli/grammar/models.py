"""Commands that make and manage retrained models."""

from fairmon.cli.grammar.common import NewCommand


def add_commands(command: NewCommand) -> None:
    pass
