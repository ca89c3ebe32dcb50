"""`fairmon explain`."""

from pathlib import Path
from typing import Any

import click

import fairmon
from fairmon.cli.formats import format_flag, print_as, say_aside
from fairmon.cli.grammar import audit_flags, command, config_flag, given, listed, monitor_flag, report_flag
from fairmon.cli.monitors import chosen_monitors
from fairmon.cli.output import show_progress
from fairmon.config import flag_values, load_project
from fairmon.errors import InputError
from fairmon.explain.causes import ANALYSES

_SHARED = ("model", "only", "class_name", "quantiles", "seed")


@command
@click.argument("targets", metavar="[INCIDENT|FILE]...", nargs=-1)
@config_flag
@monitor_flag
@click.option("--model", metavar="FILE", type=Path, help="A saved fairmon model or an XGBoost JSON model.")
@listed("--only", "only", "NAME...", f"Run only these: {', '.join(ANALYSES)}.")
@click.option(
    "--class",
    "class_name",
    metavar="LABEL",
    help="Of a multiclass model, the class to explain against the rest. The default is the incident's, or the worst.",
)
@click.option("--quantiles", metavar="N", default=10, help="Score bins for QDD and QPD. The default is 10.")
@click.option("--seed", metavar="N", default=0, help="It decides which people are held out. The default is 0.")
@format_flag("json")
@report_flag
@listed("--feature", "features", "COL...", "The model's inputs. The default is the other columns.")
@listed("--candidate", "candidates", "COL...", "Features that the model lacks and could add.")
@listed(
    "--focus",
    "focus",
    "COL=VALUE...",
    "The group to explain. The default is the one that fails worst.",
    flag_values.column_values,
)
@listed(
    "--against",
    "against",
    "COL=VALUE...",
    "Whom to compare it with. The default is its reference, or the rest.",
    flag_values.column_values,
)
@click.option("--time", metavar="COL", help="When each row was scored. The page then follows the cause over time.")
@click.option("--since", metavar="DATE", help="Explain the rows from this time on, and compare them with earlier ones.")
@audit_flags(without=["strict", "segments", "controls", "group_probabilities", "place", "fair_sample"])
def explain(
    targets: tuple[str, ...], config: Path, monitor_name: str | None, form: str, report: Path | None, **options: Any
) -> int:
    """Find the likely cause of incidents, by default every open one.

    With --group, explain a check that fails in files instead. The options from --feature on are for files.
    """
    from fairmon.explain.explanation import brief_page, report_page

    show_progress()
    status = 0
    shared = {name: options.pop(name) for name in _SHARED}
    if options["groups"]:
        if not targets:
            raise InputError("Name the file to explain. To explain a monitor's incidents, leave out --group.")
        if monitor_name:
            raise InputError("--monitor is for incidents, and --group is for files. Give one of them.")
        explanations = [fairmon.explain.explain(targets, **shared, **given(options))]
    else:
        if files := [target for target in targets if Path(target).suffix or Path(target).exists()]:
            raise InputError(f"To explain {files[0]}, name its columns as for `audit`: --group, --score and --label.")
        if for_files := [
            each.opts[0] for each in click.get_current_context().command.params if each.name in given(options)
        ]:
            raise InputError(f"{for_files[0]} is for files, with --group. An incident takes its monitor's settings.")
        if not monitor_name:
            _, status = chosen_monitors(load_project(config), None)
        explanations = fairmon.explain.explain_incidents(config, targets, monitor=monitor_name, **shared)
    if report:
        report_page(explanations).write(report)
        say_aside(f"Wrote {report}.")
    print_as(
        form,
        lambda: brief_page(explanations) if form == "table" else report_page(explanations),
        json=lambda: {"explanations": [explanation.to_dict() for explanation in explanations]},
    )
    # With ids, no other monitor was asked for.
    return 0 if targets else status
