"""The command that compares interventions."""

from pathlib import Path

from fairmon.cli.grammar.common import NewCommand, format_option


def add_commands(command: NewCommand) -> None:
    study = command("study", "compare interventions on a table, and recommend one for each use of group data")
    add = study.add_argument
    add("files", metavar="FILE", nargs="+", help="Parquet, CSV, JSON Lines or Excel; a glob or a folder")
    add("--label", metavar="COL", required=True, help="the true outcome")
    add("--group", metavar="COL", action="append", required=True, help="a protected attribute; repeat for more")
    add("--feature", metavar="COL", action="extend", nargs="+", help="the features (default: all other columns)")
    add("--exclude", metavar="COL", action="extend", nargs="+", help="columns that are not features")
    add("--positive", metavar="VALUE", help="the positive label, unless labels are 0/1, true/false or yes/no")
    add("--weight", metavar="COL", help="sampling weights")
    add("--person", metavar="COL", help="who a row is about; a person's rows stay in one part of each split")
    add("--where", metavar="SQL", help="use only the rows that match")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, where numbers are ambiguous")
    add("--model", action="extend", nargs="+", choices=("xgboost", "mlp"), help="the base models (default: both)")
    add("--method", metavar="NAME", action="extend", nargs="+", help="run only these, beside tune_accuracy")
    add("--trials", metavar="N", type=int, help="how many random splits (default: 3)")
    add("--seed", metavar="N", type=int, help="default: 0")
    add("--max-rows", metavar="N", type=int, help="sample a larger table down to this (default: 300000)")
    add("--min-group-rows", metavar="N", type=int, help="smaller groups are not measured (default: 1%%, 150 to 2000)")
    add("--max-accuracy-loss", metavar="SHARE", type=float, help="recommend nothing that loses more (default: 0.005)")
    add("--budget", metavar="TIME", help="start no fit after this long, as in 90s, 20m or 2h; run again to go on")
    add("--cache", metavar="DIR", type=Path, default=Path(".fairmon-study"), help="finished fits (%(default)s)")
    add("--report", metavar="FILE.html", type=Path, help="also write a page with the frontier")
    format_option(study)
