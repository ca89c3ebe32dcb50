"""Commands that look for a failure's cause."""

from pathlib import Path
from typing import Any

from fairmon.cli.grammar.auditing import add_row_options, report_option
from fairmon.cli.grammar.common import NewCommand, config_option

_ANALYSES = "changes, slices, qpd, qdd, anti_classification, proxies, thresholds"


def add_commands(command: NewCommand) -> None:
    explain = command("explain", "find the likely cause of an incident, or of a check that fails in files")
    explain.usage = (
        "%(prog)s [INCIDENT ...] [-c FILE] [options]\n"
        "       %(prog)s FILE... --group COL --score COL --label COL [options]"
    )
    explain.epilog = "exit status: 0 explained, 2 bad input, 3 an operational fault"
    several: dict[str, Any] = {"action": "extend", "nargs": "+"}
    add = explain.add_argument
    add("targets", metavar="INCIDENT|FILE", nargs="*", help="with none, every open incident")
    config_option(explain)
    add("--monitor", metavar="NAME", help="only this monitor's incidents")
    add("--model", metavar="FILE", type=Path, help="a saved fairmon model or an XGBoost JSON model")
    add("--only", metavar="NAME", help=f"run only these: {_ANALYSES}", **several)
    add("--quantiles", metavar="N", type=int, default=10, help="score bins for QDD and QPD (default: 10)")
    add("--seed", type=int, default=0, help="decides which people are held out (default: 0)")
    add("--format", choices=("table", "json"), default="table")
    report_option(explain)

    add = explain.add_argument_group("for files").add_argument
    add("--feature", dest="features", metavar="COL", help="the model's inputs (default: the other columns)", **several)
    add("--candidate", dest="candidates", metavar="COL", help="features that the model lacks and could add", **several)
    add("--focus", metavar="COL=VALUE", help="the group to explain (default: the one that fails worst)", **several)
    add(
        "--against",
        metavar="COL=VALUE",
        help="whom to compare it with (default: its reference, or the rest)",
        **several,
    )
    add("--time", metavar="COL", help="when each row was scored")
    add("--since", metavar="DATE", help="explain the rows from this time on, and compare them with earlier ones")
    add_row_options(explain.add_argument_group("for files, as in audit").add_argument, groups_required=False)
