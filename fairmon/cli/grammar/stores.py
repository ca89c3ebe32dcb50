"""Commands on the store itself."""

from pathlib import Path

from fairmon.cli.grammar.common import NewCommand, config_option, format_option


def add_commands(command: NewCommand) -> None:
    sql = command("sql", "query the published audit tables, read-only")
    sql.add_argument("query", metavar="QUERY")
    config_option(sql)
    format_option(sql)
    erase = command("erase", "remove people's rows from the store for good, and keep the audit history")
    erase.add_argument("keys", metavar="ID", nargs="*", help="the id of a prediction")
    erase.add_argument("--person", action="store_true", help="the ids are people's, as in the monitor's `person`")
    erase.add_argument("--file", metavar="FILE", type=Path, help="more ids, one to a line")
    erase.add_argument("--monitor", metavar="NAME", action="append", help="default: every monitor")
    config_option(erase)
