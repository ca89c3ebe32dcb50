"""What a model predicts: yes or no, an amount, or one of several classes. Each has options that it cannot take."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from fairmon.errors import InputError

if TYPE_CHECKING:
    from fairmon.config.read_spec import ReadSpec

_MODELS = {"regression": "a regression model", "multiclass": "a multiclass model"}
_ONE_OUTCOME = "it says how to read one yes-or-no outcome"
_ONE_DECISION = "it is about one yes-or-no decision"
_NOT_BUILT = "fairmon has it only for binary models"
_ONE_CLASS = " Take one class against the rest with --positive CLASS --against-rest."
_BINARY_ONLY = {
    **dict.fromkeys(("positive", "against_rest", "score_of"), _ONE_OUTCOME),
    **dict.fromkeys(("selected", "missing_decision", "top", "labels_for_decision"), _ONE_DECISION),
    **dict.fromkeys(("treated", "group_probabilities"), _NOT_BUILT),
}
# For each task, the options that it refuses, and why.
_REFUSED = {
    "binary": dict.fromkeys(("classes", "class_order", "favorable_classes", "unfavorable_classes"), ""),
    "regression": _BINARY_ONLY
    | dict.fromkeys(("class_scores", "classes", "class_order", "favorable_classes", "unfavorable_classes"), "")
    | {
        "raw_score": "its scores are amounts already",
        "decision": "its decisions come from a threshold on the amount",
    },
    "multiclass": {key: why for key, why in _BINARY_ONLY.items() if key != "score_of"}
    | {
        "raw_score": "its scores must be probabilities",
        "threshold": "its decision is the likeliest class, or the decision column",
        "missing_label": _ONE_OUTCOME,
        "favorable": "each class has its own direction: see favorable_classes, unfavorable_classes and class_order",
        "purpose": "each class has its own direction: list the checks",
        "outcome_name": _ONE_OUTCOME,
        "decision_names": _ONE_DECISION,
    },
}


def check_task(spec: "ReadSpec") -> None:
    for key, why in _REFUSED[spec.task].items():
        value = getattr(spec, key, None)
        if value is None or value is False or value in ((), {}):
            continue
        if not why:
            raise InputError(f"{key} is for a multiclass model: see --task multiclass and --class-score.")
        raise InputError(f"{key} cannot go with {_MODELS[spec.task]}, since {why}.")
    if spec.is_multiclass and spec.score_of == "predicted":
        raise InputError(
            "score_of = predicted cannot go with a multiclass model, since one confidence does not give each class's "
            "probability. Leave the score out, or give them all."
        )
    if spec.is_regression and not spec.score:
        raise InputError("A regression model needs a score column: the predicted amount.")
    if spec.is_regression and spec.missing_label == 1:
        raise InputError("missing_label can only be 0 for a regression model, where a blank then stands for no amount.")


def refuse_task(spec: "ReadSpec", what: str) -> None:
    """For a part of fairmon that serves binary models alone."""
    refuse_task_in(vars(spec), what)


def refuse_task_in(options: Mapping[str, Any], what: str, *, takes_one_class: bool = False) -> None:
    """The same, before the options have been checked."""
    task = "multiclass" if options.get("class_scores") else options.get("task")
    if task in _MODELS:
        instead = _ONE_CLASS if takes_one_class and task == "multiclass" else ""
        raise InputError(f"{what} cannot go with {_MODELS[task]}, since {_NOT_BUILT}.{instead}")
