"""The analyses by name, and which of their findings can be the cause of each kind of problem. Light on imports."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from fairmon.config.checks import AMOUNT_CHECKS, CHECKS, SCORE_CHECKS
from fairmon.config.python_values import as_names
from fairmon.errors import InputError, suggestion

if TYPE_CHECKING:
    from fairmon.config.options import AuditSpec
    from fairmon.explain.finding import Finding
    from fairmon.explain.suspects import Suspect

ANALYSES = ("changes", "slices", "qpd", "qdd", "anti_classification", "proxies", "thresholds")
# For each kind of problem, the analyses that can name its cause, the most telling first.
CAUSES = {
    "scores": ("changes", "slices", "group_slices", "qpd"),
    "selection": ("changes", "reference_changes", "anti_classification", "qdd", "proxies"),
    "errors": ("changes", "reference_changes", "anti_classification", "qdd", "qpd", "proxies"),
    "mean_gap": ("changes", "reference_changes", "mean_gap_slices", "proxies"),
    "error_ratio": ("changes", "reference_changes", "error_ratio_slices"),
    "shift": ("changes", "score_changes"),
    "treatment": (),  # Who is treated, once selected, is no doing of the model's.
}
# The kinds of change that cannot have caused each kind of problem.
_BESIDE_THE_POINT = {
    "scores": ("decisions", "errors"),
    **dict.fromkeys(("selection", "mean_gap"), ("outcomes", "mix", "errors")),
}
_OF_AN_INPUT = ("input", "applicants", "mix")
# What a change must move to explain each kind of problem.
_GAPS = {
    "scores": ["calibration"],
    "selection": ["decisions"],
    "errors": ["calibration", "decisions"],
    "mean_gap": ["decisions"],
    "error_ratio": ["errors"],
    "shift": ["decisions"],
}
# The analyses that a task has no form of.
_BINARY_ONLY = {
    "regression": ("qpd", "qdd", "score_changes", "anti_classification", "thresholds"),
    "multiclass": ("anti_classification", "thresholds"),
}


class Cause(NamedTuple):
    sentence: str
    suspect: "Suspect | None"


def kind_of(check: str) -> str:
    """The kind of problem that a failure of this check is. The watches that can be explained are for shifts."""
    if check not in CHECKS:
        return "shift"
    if check in AMOUNT_CHECKS:
        return check
    if CHECKS[check].metrics == ("treatment_rate",):
        return "treatment"
    return "scores" if check in SCORE_CHECKS else "errors" if CHECKS[check].needs_labels else "selection"


def analyses_named(only: str | Sequence[str]) -> list[str]:
    names = [name.replace("-", "_") for name in as_names(only)]
    for name in names:
        if name not in ANALYSES:
            raise InputError(f"only: there is no analysis {name!r}. {suggestion(name, ANALYSES)}")
    return names


def not_for_task(name: str, spec: "AuditSpec") -> str | None:
    """Why this analysis is left out for this model, if it is."""
    task = "multiclass" if spec.class_name else spec.task
    return f"not available for a {task} model" if name in _BINARY_ONLY.get(task, ()) else None


def refuse_for_task(names: Sequence[str], spec: "AuditSpec") -> None:
    for name in names:
        if why := not_for_task(name, spec):
            raise InputError(f"The analysis {name} is {why}.")


def likely_causes(findings: "dict[str, Finding]", kind: str) -> list[Cause]:
    """Changes lead, by how much of this kind of problem they explain. One that explains none of it comes last.

    A slice that the group's gap does not come from is no cause. One that it does come from says what QPD would.
    """
    changes, others, sliced = list[tuple[float, Cause]](), [], False
    for found in (findings[name] for name in CAUSES[kind] if name in findings):
        figures = found.figures
        sliced |= bool(figures.get("explains_group"))
        if "kinds" in figures:
            changes += [
                (
                    max(figures["explained"][change][gap] for gap in _GAPS[kind]),
                    Cause(sentence, found.suspect if change in _OF_AN_INPUT else None),
                )
                for change, sentence in figures["kinds"].items()
                if change not in _BESIDE_THE_POINT.get(kind, ())
            ]
        elif (
            found.cause
            and figures.get("explains_group") is not False
            and not (sliced and found.name == "qpd" and not figures["recommended"])
        ):
            others.append(Cause(found.cause, found.suspect))
    changes.sort(key=lambda change: -change[0])
    return [
        *(cause for size, cause in changes if size > 0),
        *others,
        *(Cause(cause.sentence, None) for size, cause in changes if not size > 0),
    ]
