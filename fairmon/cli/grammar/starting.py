"""Commands for first use."""

from pathlib import Path

from fairmon.cli.grammar.common import NewCommand


def add_commands(command: NewCommand) -> None:
    demo = command("demo", "build a working project on simulated loans, and watch it drift and recover")
    demo.add_argument("directory", metavar="DIR", nargs="?", type=Path, default=Path("fairmon-demo"))
