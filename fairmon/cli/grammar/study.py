"""The command that compares interventions."""

from fairmon.cli.grammar.common import NewCommand


def add_commands(command: NewCommand) -> None:
    pass
