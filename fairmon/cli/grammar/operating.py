"""Commands that run monitors and answer their alarms."""

from fairmon.cli.grammar.common import NewCommand, config_option


def add_commands(command: NewCommand) -> None:
    run = command("run", "load new logs, check them, open incidents and retrain")
    config_option(run)
    run.add_argument("--monitor", metavar="NAME", action="append", help="run only this monitor")
