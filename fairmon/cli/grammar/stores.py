"""Commands on the store itself."""

from fairmon.cli.grammar.common import NewCommand, config_option, format_option


def add_commands(command: NewCommand) -> None:
    sql = command("sql", "query the published audit tables, read-only")
    sql.add_argument("query", metavar="QUERY")
    config_option(sql)
    format_option(sql)
