"""Commands that make and manage retrained models."""

from argparse import ArgumentParser

from fairmon.cli.grammar.common import NewCommand, config_option, monitor_option


def add_commands(command: NewCommand) -> None:
    retrain = command("retrain", "train a new model now, and put it through the gate")
    _common_options(retrain)
    retrain.add_argument("--incident", metavar="ID", help="default: the new calibration incident with the largest gap")
    retrain.add_argument(
        "--group", metavar="COL=VALUE", action="append", help="the group to improve; repeat it for a crossing"
    )
    retrain.add_argument("--since", metavar="DATE", help="when the drift began; default: the incident's onset")
    retrain.add_argument("--intervention", metavar="NAME", help="in place of the configured one")

    models = command("models", "list, show, promote and roll back retrained models")
    models.add_argument(
        "action", nargs="?", default="list", choices=("list", "show", "promote", "rollback"), help="default: list"
    )
    models.add_argument("model", nargs="?", metavar="VERSION", help="such as 2 or v2; `show` defaults to the newest")
    _common_options(models)
    models.add_argument(
        "--format", choices=("table", "json", "csv", "markdown"), default="table", help="markdown is for `show`"
    )
    models.add_argument("--reason", metavar="TEXT", help="why you promote or roll back, for the record")
    models.add_argument("--force", action="store_true", help="promote a model that did not pass; needs --reason")


def _common_options(command: ArgumentParser) -> None:
    config_option(command)
    monitor_option(command)
    command.add_argument("--by", metavar="NAME", help="who acts, for the record; default: your user name")
