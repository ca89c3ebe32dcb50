"""What a regression model does to a group, in the words that findings and incidents share."""

import re

from fairmon.config.options import AuditSpec
from fairmon.config.terms import amount
from fairmon.ingest.column_names import AMOUNT, word_set, words

# These say whose amount a column holds, and not what it is an amount of.
_ROLE_WORDS = word_set(
    "pred preds predict predicted prediction predictions estimate estimated est forecast expected fitted quoted "
    "model score scores output outputs y hat yhat label labels target actual true truth ground observed"
    " xgb xgboost lgbm gbm glm rf v"
)
_MOST_WORDS = 3


def subject(spec: AuditSpec) -> str:
    """What is predicted: "credit limit" for the column `predicted_credit_limit`, or else "amount"."""
    # A word that both columns have names the amount too. Any other may name the model.
    known = AMOUNT | (words(spec.score) & words(spec.label or ""))
    for column in filter(None, (spec.score, spec.label)):
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column.rpartition(".")[2])
        found = [word for word in re.findall(r"[^\W\d_]+", spaced.lower()) if word not in _ROLE_WORDS]
        if len(found) <= _MOST_WORDS and known.intersection(found):
            return " ".join(found)
    return "amount"


def told_apart(first: float, second: float) -> tuple[str, str]:
    return amount(first, abs(first - second)), amount(second, abs(first - second))


def gap_harm(spec: AuditSpec, who: str, than: str, *, past: bool) -> str:
    side = "lower" if spec.favorable_decision else "higher"
    return f"{who} {'got' if past else 'get'} a {side} predicted {subject(spec)} than {than}"


def error_harm(who: str, than: str, *, past: bool) -> str:
    return f"predictions {'were' if past else 'are'} less accurate for {who} than for {than}"


def calibration_harm(spec: AuditSpec, who: str, direction: str | None, *, past: bool) -> str:
    """`direction` is "above" where true amounts run above the predicted ones, and None where they run both ways."""
    start, who = f"the predicted {subject(spec)}", "everyone" if who == "people" else who
    if direction:
        return f"{start} {'was' if past else 'is'} too {'low' if direction == 'above' else 'high'} for {who}"
    return f"{start} {'did' if past else 'does'} not match the true one for {who}"


def predicted_averages(spec: AuditSpec, *, past: bool) -> str:
    return f"the predicted {subject(spec)} {'averaged' if past else 'averages'}"


def true_against_predicted(spec: AuditSpec, true: float, predicted: float, *, past: bool = False) -> str:
    first, second = told_apart(true, predicted)
    return f"the true {subject(spec)} {'averaged' if past else 'averages'} {first}, against {second} predicted"
