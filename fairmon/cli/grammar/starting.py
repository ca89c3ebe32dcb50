"""Commands for first use."""

from pathlib import Path

from fairmon.cli.grammar.auditing import add_row_options
from fairmon.cli.grammar.common import NewCommand, config_option


def add_commands(command: NewCommand) -> None:
    demo = command("demo", "build a working project on simulated loans, and watch it drift and recover")
    demo.add_argument("directory", metavar="DIR", nargs="?", type=Path, default=Path("fairmon-demo"))

    init = command("init", "look at your files, and write a fairmon.toml for them")
    init.add_argument("files", metavar="FILE", nargs="+", help="the log, and any files of labels or demographics")
    config_option(init)
    init.add_argument("--name", help="the monitor's name (default: from the log's path)")
    init.add_argument("--no-input", action="store_true", help="ask nothing, even on a terminal")
    add = init.add_argument_group(
        "settling a key", "Each replaces a guess. A COL of `none` leaves it out."
    ).add_argument
    add("--time", metavar="COL", help="when each prediction was made")
    add("--id", metavar="COL", help="what identifies a prediction")
    add("--model-version", metavar="COL", help="which model made it")
    add("--label-time", metavar="COL", help="when each label became known")
    add("--label-delay", metavar="TIME", help="how long a label can take, as in 30d")
    add("--missing-label", choices=("0", "1", "none"), help="the label of a row that a list of events lacks")
    add("--labels-key", metavar="COL=COL", help="the labels' column, and the log's column that it matches")
    add("--demographics-key", metavar="COL=COL", help="the same for demographics")
    add("--window", choices=("hour", "day", "week", "month", "quarter", "year"), help="default: by the log's volume")
    add("--timezone", metavar="ZONE", help="where windows start (default: UTC)")
    add_row_options(add, groups_required=False)

    check = command("check", "check the configuration and its sources, without running or storing anything")
    config_option(check)
    check.add_argument("--monitor", metavar="NAME", action="append", help="only this one; repeat for more")
    check.add_argument("--all", action="store_true", help="read every row of every file")

    command("schema", "print the JSON Schema of fairmon.toml")
