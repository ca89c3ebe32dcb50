"""Commands that write documents."""

from pathlib import Path

from fairmon.cli.grammar.auditing import report_option
from fairmon.cli.grammar.common import NewCommand, config_option, format_option


def add_commands(command: NewCommand) -> None:
    report = command("report", "write the monitors' results as one HTML file that works offline")
    add = report.add_argument
    config_option(report)
    add("--monitor", metavar="NAME", action="append", help="only this monitor; repeat for more (default: all)")
    add("--from", dest="start", metavar="DATE", help="the first day, month or year, as in 2026-03-01 or 2026-03")
    add("--to", dest="end", metavar="DATE", help="the last day, month or year, which is included")
    add("-o", "--output", metavar="FILE.html", type=Path, default=Path("report.html"), help="default: %(default)s")

    compliance = command("compliance", "make the tables of adverse impact and of New York's Local Law 144")
    add = compliance.add_argument
    add("files", metavar="FILE", nargs="+", help="one row for each applicant; a glob or a folder")
    add("--group", metavar="COL", action="append", default=[], help="a protected attribute; repeat for more")
    add("--sex", metavar="COL", help="the column of sex, unless a group is named like sex or gender")
    add("--race", metavar="COL", help="the column of race or ethnicity, unless a group is named so")
    add("--decision", metavar="COL", help="who was selected")
    add("--selected", metavar="VALUE", help="the value of --decision that counts as 1")
    add("--score", metavar="COL", help="scores on any scale, for the scoring rate")
    add("--threshold", type=float, help="the decision is 1 when score > THRESHOLD")
    add("--favorable", type=int, choices=(1, 0), help="0 if decision 1, or a high score, is the harm (default: 1)")
    add("--rule", choices=("adverse-impact", "local-law-144"), help="default: each that the columns allow")
    add("--exclude-small", action="store_true", help="leave categories under 2%% out of Local Law 144's ratios")
    add("--reference", metavar="COL=VALUE", action="append", help="for adverse impact (default: the highest rate)")
    add("--where", metavar="SQL", help="count only the rows that match")
    add("--crossing", metavar="COL", action="append", nargs="+", help="also compare these groups crossed")
    add("--band", metavar="COL=EDGE,EDGE", action="append", help="cut a number into groups, as in age=40")
    add("--unknown", metavar="VALUE", action="append", help="a group value that means unknown; replaces the list")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, where numbers are ambiguous")
    format_option(compliance)
    report_option(compliance)
