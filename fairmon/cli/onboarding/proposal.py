"""From files to the keys of a monitor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from fairmon.cli.onboarding.interview import Interview
from fairmon.cli.onboarding.patterns import find_series
from fairmon.cli.onboarding.roles import amounts, candidates, classes
from fairmon.cli.onboarding.roles.clock import propose_window, settle_date_order
from fairmon.cli.onboarding.roles.draft import Draft
from fairmon.cli.onboarding.roles.groups import settle_groups
from fairmon.cli.onboarding.roles.keys import settle_keys
from fairmon.cli.onboarding.roles.labels import settle_label
from fairmon.cli.onboarding.roles.outcomes import Outcomes
from fairmon.cli.onboarding.roles.predictions import find_log, settle_predictions, settle_threshold, too_many_values
from fairmon.cli.onboarding.roles.task import settle_task
from fairmon.cli.onboarding.roles.terms import propose_terms
from fairmon.cli.onboarding.tables import open_tables
from fairmon.database import connect, reading


@dataclass(frozen=True)
class _Steps:
    """What differs between tasks: finding the model's output, finding the label, and settling what they mean."""

    predictions: Callable[[Draft], None]
    label: Callable[[Draft], None]
    meaning: Callable[[Draft], None]
    errors: str = "error rates"


def _settle_binary_meaning(draft: Draft) -> None:
    settle_threshold(draft)
    Outcomes(draft.interview, draft.roles).settle()
    propose_terms(draft.interview, draft.roles)


_STEPS = {
    "binary": _Steps(settle_predictions, settle_label, _settle_binary_meaning),
    "regression": _Steps(amounts.settle_predictions, amounts.settle_label, amounts.settle_meaning, "errors"),
    "multiclass": _Steps(classes.settle_predictions, classes.settle_label, classes.settle_meaning),
}


def propose(interview: Interview, arguments: Sequence[str], folder: Path) -> None:
    """Settle the interview's keys, with paths as a configuration in `folder` writes them."""
    with connect() as connection:
        all_series = find_series(arguments)
        tables, passed_over = open_tables(connection, all_series, arguments, interview)
        interview.notes += [f"Not used: {error}" for error in passed_over]
        files = [file for series in all_series for file in series]
        with reading(tables[0].name if len(tables) == 1 else "the files"):
            _settle_all(Draft(interview, find_log(tables, interview.given), tables, files, arguments, folder))


def _settle_all(draft: Draft) -> None:
    interview, roles = draft.interview, draft.roles
    task = settle_task(draft)
    steps = _STEPS[task]
    steps.predictions(draft)
    text = "Which column says when each prediction was made?"
    roles.time = draft.choose("time", text, candidates.times(draft.free(draft.log)))
    steps.label(draft)
    people = settle_groups(draft)
    for field in filter(None, (roles.time, roles.label_time)):
        settle_date_order(interview, field)
    draft.choose("weight", "Which column holds sampling weights?", candidates.weights(draft.free(draft.log)))
    settle_keys(draft, people)
    steps.meaning(draft)
    if roles.time:
        propose_window(interview, roles.time)
    draft.set_source("predictions", draft.log)
    if task == "binary" and not (roles.decision and interview["label"]):
        interview.notes += map(too_many_values, candidates.many_valued(draft.free(draft.log, *draft.sides)))
    if not interview["label"] and "label" not in interview.given:
        swap = roles.score and roles.decision and "decision" not in interview.given
        advice = f" If {interview['decision']!r} is the true outcome, name it with --label." if swap else ""
        interview.notes.append(f"With no label, calibration and {steps.errors} are not checked.{advice}")
    interview.notes += [f"{table.name} is not used: no label or group is taken from it." for table in draft.unused]
