"""The command line's grammar."""

import argparse
from pathlib import Path
from typing import NoReturn

from fairmon.errors import InputError

_EXIT_STATUS = "exit status: 0 nothing failed, 1 a check failed, 2 bad input, 3 an operational fault"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def parser() -> argparse.ArgumentParser:
    root = _Parser(prog="fairmon", description="Watch production classifiers for unfairness.", epilog=_EXIT_STATUS)
    root.add_argument("--version", action="store_true", help="print the version")
    commands = root.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose.capitalize() + ".", epilog=_EXIT_STATUS)

    demo = command("demo", "build a working project on simulated loans, and watch it drift and recover")
    demo.add_argument("directory", metavar="DIR", nargs="?", type=Path, default=Path("fairmon-demo"))
    _audit_options(command("audit", "measure and check scores or decisions in files, once"))
    run = command("run", "load new logs, check them, open incidents and retrain")
    _config_option(run)
    run.add_argument("--monitor", metavar="NAME", action="append", help="run only this monitor")
    sql = command("sql", "query the published audit tables, read-only")
    sql.add_argument("query", metavar="QUERY")
    _config_option(sql)
    _format_option(sql)
    return root


def _config_option(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "-c", "--config", metavar="FILE", type=Path, default=Path("fairmon.toml"), help="default: %(default)s"
    )


def _format_option(command: argparse.ArgumentParser) -> None:
    command.add_argument("--format", choices=("table", "json", "csv"), default="table")


def _audit_options(audit: argparse.ArgumentParser) -> None:
    add = audit.add_argument
    add("files", metavar="FILE", nargs="+", help="Parquet, CSV, JSON Lines or Excel; a glob or a folder")
    add("--score", metavar="COL", help="the predicted probability of the positive label")
    add("--label", metavar="COL", help="the true outcome")
    add("--group", metavar="COL", action="append", required=True, help="a protected attribute; repeat for more")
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
    add(
        "--check",
        metavar="NAME[=TOLERANCE]",
        action="extend",
        nargs="+",
        help="run only these: calibration, independence, separation, four_fifths",
    )
    add("--strict", action="store_true", help="an inconclusive check fails the run too")
    add("--crossing", metavar="COL", action="append", nargs="+", help="also audit these groups crossed")
    add("--unknown", metavar="VALUE", action="append", help="a group value that means unknown; replaces the list")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, where numbers are ambiguous")
    add("--date-order", choices=("dmy", "mdy", "ymd"), help="where dates in --where columns are ambiguous")
    _format_option(audit)
