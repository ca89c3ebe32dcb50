"""Commands that write documents."""

from fairmon.cli.grammar.common import NewCommand


def add_commands(command: NewCommand) -> None:
    pass
