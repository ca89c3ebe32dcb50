"""`fairmon study`."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import fairmon
from fairmon.cli.formats import format_flag, print_as, say_aside
from fairmon.cli.grammar import OneOf, command, files_argument, flags_for, given, listed, report_flag
from fairmon.config.methods import NOT_FOR_STUDIES, PARITY_STUDY_OPTIONS
from fairmon.config.options import AUDIT_OPTIONS
from fairmon.config.programme import refuse_programme
from fairmon.config.read_spec import READ_OPTIONS
from fairmon.config.tasks import refuse_task_in
from fairmon.errors import InputError

_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600}
_READ_OPTIONS = READ_OPTIONS | {"label": replace(READ_OPTIONS["label"], help="The true outcome. A study needs it.")}
_PARITY_HELP = {
    "favorable": "The decision that people want: 0 for a risk flag. The default is 1.",
    "score": "The scores of the model in use, as the baseline. The default is XGBoost on all features.",
    "raw_score": "Those scores are deciles or points, not probabilities.",
    "threshold": "The threshold of those scores, which sets the approval rate. The default is 0.5 for probabilities.",
}
_PARITY_OPTIONS = [
    replace(AUDIT_OPTIONS[key], help=f"For parity. {_PARITY_HELP.get(key, AUDIT_OPTIONS[key].help)}")
    for key in PARITY_STUDY_OPTIONS
]


@command
@files_argument
@click.option(
    "--goal",
    type=OneOf(["calibration", "parity"]),
    default="calibration",
    help="parity searches for a less discriminatory alternative. The default is calibration.",
)
@flags_for([declared for key, declared in _READ_OPTIONS.items() if key not in NOT_FOR_STUDIES])
@flags_for([AUDIT_OPTIONS["outcome_name"]])
@listed("--feature", "features", "COL...", "The features. The default is all other columns.")
@listed("--exclude", "exclude", "COL...", "Columns that are not features.")
@click.option("--seed", metavar="N", type=int, help="The default is 0.")
@click.option("--max-rows", metavar="N", type=int, help="Sample a larger table down to this. The default is 300000.")
@click.option(
    "--min-group-rows",
    metavar="N",
    type=int,
    help="Smaller groups do not count in choosing a model. The default is 1%, from 150 to 2000.",
)
@click.option(
    "--max-accuracy-loss",
    metavar="SHARE",
    type=float,
    help="Recommend nothing that loses more. The default is 0.005, or 0.01 for parity.",
)
@listed("--model", "models", "NAME...", "For calibration. The base models: xgboost, mlp, or by default both.")
@listed("--method", "methods", "NAME...", "For calibration. Run only these, beside tune_accuracy.")
@click.option("--trials", metavar="N", type=int, help="For calibration. How many random splits. The default is 3.")
@click.option(
    "--budget",
    metavar="TIME",
    type=str,
    help="For calibration. Start no fit after this long, as in 90s, 20m or 2h. Run again to go on.",
)
@click.option(
    "--cache",
    metavar="DIR",
    type=Path,
    help="For calibration. Where finished fits are kept. The default is .fairmon-study.",
)
@flags_for(_PARITY_OPTIONS)
@click.option(
    "--approval-rate",
    metavar="SHARE",
    type=float,
    help="For parity. The share who get the favourable decision. The default follows the scores, or else the labels.",
)
@click.option(
    "--max-auc-loss", metavar="AUC", type=float, help="For parity. The most AUC to lose. The default is 0.01."
)
@click.option(
    "--drop-attempts",
    metavar="N",
    type=int,
    help="For parity. How many fits to spend on dropping features. The default is 5.",
)
@click.option(
    "--allow-proxies",
    is_flag=True,
    default=None,
    help="For parity. A model that was trained to lean on proxies may be recommended.",
)
@click.option(
    "--save", metavar="FILE.json", type=Path, help="For parity. Save the recommended model, with the record beside it."
)
# These are taken only to be refused with the reason.
@click.option("--top", hidden=True)
@click.option("--treated", hidden=True)
@click.option("--task", hidden=True)
@click.option("--class-score", "class_scores", metavar="LABEL=COL...", hidden=True)
@click.option("--classes", metavar="LABEL...", hidden=True)
@report_flag
@format_flag("json", "csv")
def study(files: tuple[str, ...], goal: str, report: Path | None, save: Path | None, form: str, **options: Any) -> int:
    """Compare interventions on a table of features and labels, or search it for a less discriminatory model."""
    refuse_task_in(options, "A study", takes_one_class=True)
    refuse_programme("A study", options)
    if not (options["label"] and options["groups"]):
        raise InputError("A study needs --label and --group.")
    if options["budget"] is not None:
        options["budget"] = _seconds(options["budget"])
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report {report}: name an HTML file, such as study.html.")
    result, table = (_search if goal == "parity" else _compare)(list(files), given(options), save)
    # Before printing, which ends the program if a reader such as `head` stops early.
    if report:
        result.report(report)
        say_aside(f"Wrote {report}.")
    print_as(form, result.page, json=result.to_dict, csv=lambda: (list(table), table.itertuples(index=False)))
    if form == "csv" and result.notes:
        say_aside(*result.notes)
    return 0


def _compare(files: list[str], options: dict[str, Any], save: Path | None) -> tuple[Any, Any]:
    """The result, and its table for CSV."""
    if save:
        raise InputError("--save needs --goal parity. A comparison of interventions keeps no model.")
    options.setdefault("cache", Path(".fairmon-study"))
    result = fairmon.study.run_study(files, **options, progress=say_aside)
    return result, result.methods


def _search(files: list[str], options: dict[str, Any], save: Path | None) -> tuple[Any, Any]:
    from fairmon.study.parity.result import model_path

    path = save and model_path(save)
    result = fairmon.study.run_study(files, goal="parity", **options, progress=say_aside)
    if path and result.recommended:
        result.save(path)
        say_aside(f"Wrote {path}, with the record beside it.")
    elif path:
        earlier = " The file that is there is not from this search." if path.exists() else ""
        say_aside(f"Did not write {path}, since no model is recommended.{earlier}")
    return result, result.candidates


def _seconds(text: str) -> float:
    if not (match := re.fullmatch(r"(\d+\.?\d*) ?(s|m|min|h)?", text.strip().lower())):
        raise InputError(f"--budget {text}: write seconds, minutes or hours, as in 90s, 20m or 2h.")
    return float(match[1]) * _SECONDS[match[2] or "s"]
