"""Commands that look for a failure's cause."""

from fairmon.cli.grammar.common import NewCommand


def add_commands(command: NewCommand) -> None:
    pass
