"""The command that audits files once."""

from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path

from fairmon.cli.grammar.common import NewCommand


def add_commands(command: NewCommand) -> None:
    audit = command("audit", "measure and check scores or decisions in files, once")
    audit.add_argument("files", metavar="FILE", nargs="+", help="Parquet, CSV, JSON Lines or Excel; a glob or a folder")
    add_row_options(audit.add_argument, groups_required=True)
    audit.add_argument("--strict", action="store_true", help="an inconclusive check fails the run too")
    audit.add_argument("--format", choices=("table", "json", "csv", "markdown"), default="table")
    report_option(audit)


def report_option(command: ArgumentParser) -> None:
    command.add_argument("--report", metavar="FILE.html", type=Path, help="also write a report that works offline")


def add_row_options(add: Callable[..., object], *, groups_required: bool) -> None:
    """How rows are read and checked."""
    add("--score", metavar="COL", help="the predicted probability of the positive label")
    add("--label", metavar="COL", help="the true outcome")
    add(
        "--group",
        metavar="COL",
        action="append",
        required=groups_required,
        help="a protected attribute; repeat for more",
    )
    add("--threshold", type=float, help="the decision is 1 when score > THRESHOLD (default: 0.5)")
    add("--decision", metavar="COL", help="the decision that was made, in place of a threshold")
    add("--positive", metavar="VALUE", help="the positive label, unless labels are 0/1, true/false or yes/no")
    add("--selected", metavar="VALUE", help="the value of --decision that counts as 1")
    add("--favorable", type=int, choices=(1, 0), help="the decision that people want (default: 1)")
    add("--weight", metavar="COL", help="sampling weights")
    add("--person", metavar="COL", help="who a row is about, when people have several rows")
    add("--reference", metavar="COL=VALUE", action="append", help="the group to compare with (default: the best)")
    add("--where", metavar="SQL", help="audit only the rows that match")
    add("--raw-score", action="store_true", help="scores are deciles or points, not probabilities")
    add("--purpose", metavar="NAME", help="choose checks by use: punitive, assistive, hiring, lending or risk_score")
    add(
        "--check",
        metavar="NAME[=TOLERANCE]",
        action="extend",
        nargs="+",
        help="run only these: calibration, independence, separation, four_fifths, or a rate's gap or ratio, "
        "as in fpr_gap and fnr_ratio; with --purpose, run these too",
    )
    add("--crossing", metavar="COL", action="append", nargs="+", help="also audit these groups crossed")
    add("--band", metavar="COL=EDGE,EDGE", action="append", help="cut a number into groups, as in age=25,60")
    add("--labels-for-decision", type=int, choices=(1, 0), help="only rows with this decision ever get a label")
    add("--max-rejected-share", metavar="SHARE", type=float, help="a group that loses more rows cannot pass (0.01)")
    add("--min-cell", metavar="N", type=int, help="a report shows no figure for fewer people (default: 11)")
    add("--unknown", metavar="VALUE", action="append", help="a group value that means unknown; replaces the list")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, where numbers are ambiguous")
    add("--date-order", choices=("dmy", "mdy", "ymd"), help="where dates in --where columns are ambiguous")
