"""The analyses by name, and which of their findings can be the cause of each kind of problem. Light on imports."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from fairmon.config.checks import CHECKS, SCORE_CHECKS
from fairmon.config.python_values import as_names
from fairmon.errors import InputError, suggestion

if TYPE_CHECKING:
    from fairmon.explain.finding import Finding

ANALYSES = ("changes", "slices", "qpd", "qdd", "anti_classification", "proxies", "thresholds")
# For each kind of problem, the analyses that can name its cause, the most telling first.
CAUSES = {
    "scores": ("changes", "slices", "group_slices", "qpd"),
    "selection": ("changes", "reference_changes", "anti_classification", "qdd", "proxies"),
    "errors": ("changes", "reference_changes", "anti_classification", "qdd", "qpd", "proxies"),
    "shift": ("changes", "score_changes"),
}
# The kinds of change that cannot have caused each kind of problem.
_BESIDE_THE_POINT = {"scores": ("decisions",), "selection": ("outcomes", "mix")}
# What a change must move to explain each kind of problem.
_GAPS = {
    "scores": ["calibration"],
    "selection": ["decisions"],
    "errors": ["calibration", "decisions"],
    "shift": ["decisions"],
}


def kind_of(check: str) -> str:
    """The kind of problem that a failure of this check is."""
    return "scores" if check in SCORE_CHECKS else "errors" if CHECKS[check].needs_labels else "selection"


def analyses_named(only: str | Sequence[str]) -> list[str]:
    names = [name.replace("-", "_") for name in as_names(only)]
    for name in names:
        if name not in ANALYSES:
            raise InputError(f"only: there is no analysis {name!r}. {suggestion(name, ANALYSES)}")
    return names


def likely_causes(findings: "dict[str, Finding]", kind: str) -> list[str]:
    """Changes lead, by how much of this kind of problem they explain. One that explains none of it comes last.

    A slice that the group's gap does not come from is no cause. One that it does come from says what QPD would.
    """
    changes, others, sliced = list[tuple[float, str]](), [], False
    for found in (findings[name] for name in CAUSES[kind] if name in findings):
        figures = found.figures
        sliced |= bool(figures.get("explains_group"))
        if "kinds" in figures:
            changes += [
                (max(figures["explained"][change][gap] for gap in _GAPS[kind]), sentence)
                for change, sentence in figures["kinds"].items()
                if change not in _BESIDE_THE_POINT.get(kind, ())
            ]
        elif (
            found.cause
            and figures.get("explains_group") is not False
            and not (sliced and found.name == "qpd" and not figures["recommended"])
        ):
            others.append(found.cause)
    changes.sort(key=lambda change: -change[0])
    return [
        *(sentence for size, sentence in changes if size > 0),
        *others,
        *(sentence for size, sentence in changes if not size > 0),
    ]
