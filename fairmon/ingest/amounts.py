"""A regression model's scores and labels, and inputs that were taken for the wrong task."""

from collections.abc import Iterable, Mapping

from fairmon.config.read_spec import ReadSpec
from fairmon.errors import InputError
from fairmon.ingest.source import Column
from fairmon.ingest.value_rules import ValueRule

USE_REGRESSION = 'If they are amounts, such as prices, say so with --task regression (task = "regression").'
_USE_BINARY = (
    "For a yes-or-no outcome leave --task out, and add --raw-score (raw_score = true) if the scores are not "
    "probabilities."
)
# SQL, for both engines, that tells the labels 0 and 1 from other amounts.
LABEL_KIND = "CASE WHEN label::DOUBLE = 0 THEN 0 WHEN label::DOUBLE = 1 THEN 1 WHEN label IS NOT NULL THEN 2 END"
# The fourth power of a larger number could overflow.
_LARGEST_AMOUNT = 1e30
_FEWEST_AMOUNTS = 10


def amount_advice(role: str) -> str:
    """For a cell that is not a number."""
    return "Write amounts as numbers, such as -1234.5 or $1,234.50." + (f" {_USE_BINARY}" if role == "label" else "")


def size_rule(column: Column, value: str) -> ValueRule:
    return ValueRule(column, f"abs({value}) > {_LARGEST_AMOUNT}", f"infinite, or beyond {_LARGEST_AMOUNT:g}")


def refuse_flag_as_amount(spec: ReadSpec, label_kinds: Mapping[str | None, int]) -> None:
    """`label_kinds` counts the values of LABEL_KIND. Labels that are all 0 may be amounts that are seldom more."""
    if label_kinds.get("1") and not label_kinds.get("2"):
        raise InputError(
            f"The label column {spec.label!r} holds only 0 and 1, but a regression model's label is the true amount. "
            f"Name that column, or leave the label out to compare the scores alone. {_USE_BINARY}"
        )


def look_like_amounts(texts: Iterable[str]) -> bool:
    """Of a column's distinct values: whether they are many, and all are numbers."""
    digits = [text.strip("$€£ +-").translate(str.maketrans("", "", "., ")) for text in texts]
    return len(digits) >= _FEWEST_AMOUNTS and all(each[:1].isdigit() for each in digits)
