"""Commands that run monitors and answer their alarms."""

from argparse import SUPPRESS, ArgumentParser
from pathlib import Path

from fairmon.cli.grammar.common import NewCommand, config_option, format_option

_UNTIL = "a date (it ends as that day starts), a time, or a length such as 7d"


def add_commands(command: NewCommand) -> None:
    def for_monitors(name: str, purpose: str) -> ArgumentParser:
        parser = command(name, purpose)
        config_option(parser)
        parser.add_argument("--monitor", metavar="NAME", action="append", help="only this monitor")
        return parser

    for_monitors("run", "load new logs, check them, open incidents, send alerts and retrain")

    serve = for_monitors("serve", "run each monitor now, and then on its schedule")
    serve.add_argument("--port", type=int, default=0, help="of the local Prefect server; default: any free one")

    status = for_monitors("status", "show each monitor's health, with verdicts pooled over recent windows")
    status.add_argument("--format", choices=("table", "json", "prometheus"), default="table")
    status.add_argument("--all", action="store_true", help="show every group")
    status.add_argument("--exit-code", action="store_true", help="exit 1 for an open incident and 3 for a fault")

    _add_incident_verbs(for_monitors("incidents", "list incidents, or acknowledge, mute or accept one"))

    alerts = for_monitors("alerts", "list the alerts that were sent, or send a test")
    format_option(alerts)
    test = alerts.add_subparsers(dest="verb", metavar="[test]").add_parser("test", help="send a test to every URL")
    _repeat_options(test)


def _add_incident_verbs(incidents: ArgumentParser) -> None:
    format_option(incidents)
    incidents.add_argument("--all", action="store_true", help="list resolved incidents too")
    incidents.set_defaults(until=None, up_to=None)
    verbs = incidents.add_subparsers(dest="verb", metavar="[ACTION ID]")

    def verb(name: str, purpose: str, *aliases: str) -> ArgumentParser:
        parser = verbs.add_parser(name, aliases=aliases, help=purpose, description=f"{purpose.capitalize()}.")
        parser.add_argument("id", metavar="ID", help="the incident's id, or its first four characters or more")
        parser.add_argument("--reason", metavar="TEXT", required=name != "ack", default="", help="goes on record")
        parser.add_argument("--by", metavar="NAME", help="goes on record; default: your user name")
        _repeat_options(parser)
        return parser

    verb("ack", "say that you are working on it", "acknowledge")
    verb("mute", "silence it until a date").add_argument("--until", metavar="WHEN", required=True, help=_UNTIL)
    accept = verb("accept", "accept a justified gap, which alerts again if it clearly worsens")
    accept.add_argument("--until", metavar="WHEN", help=f"when to review it: {_UNTIL}")
    accept.add_argument("--up-to", metavar="GAP", type=float, help="default: the far end of its present interval")
    verb("reopen", "undo an acknowledgement, a mute or an acceptance")


def _repeat_options(verb: ArgumentParser) -> None:
    """Let the command's options follow its verb too."""
    verb.add_argument("-c", "--config", metavar="FILE", type=Path, default=SUPPRESS, help="default: fairmon.toml")
    verb.add_argument("--monitor", metavar="NAME", action="append", default=SUPPRESS, help="only this monitor")
