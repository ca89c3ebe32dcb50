"""Whether the model predicts yes or no, an amount, or one of several classes."""

from dataclasses import dataclass

from fairmon.cli.onboarding import names
from fairmon.cli.onboarding.interview import NONE, Question
from fairmon.cli.onboarding.roles import candidates
from fairmon.cli.onboarding.roles.amounts import has_scale_of, predicted_amounts, true_amounts
from fairmon.cli.onboarding.roles.candidates import best
from fairmon.cli.onboarding.roles.class_columns import (
    class_scores,
    class_values,
    holds_classes,
    predicted_classes,
    true_classes,
)
from fairmon.cli.onboarding.roles.draft import Draft
from fairmon.cli.onboarding.tables import SampledColumn
from fairmon.config.classes import DIRECTIONS
from fairmon.errors import InputError
from fairmon.ingest.column_names import AMOUNT

_TASKS = ("binary", "regression", "multiclass")
_OF_CLASSES = {"class_scores", "classes", *DIRECTIONS}
_OF_YES_OR_NO = {"raw_score", "positive", "selected", "score_of", "top", "treated", "missing_decision"}
_MODELS_OWN = names.PREDICTED & names.SCORE
# More whole numbers than this are a count.
_MOST_NUMBERED_CLASSES = 12
_MOST_CODES = 4
_MEANINGS = {
    "binary": "a yes-or-no model (binary)",
    "regression": "a model of an amount (regression)",
    "multiclass": "a model of several classes (multiclass)",
}


@dataclass(frozen=True)
class _Reading:
    """One `likely` task is a guess, and several are a tie. `others` would fit the values too."""

    likely: tuple[str, ...]
    why: str = ""
    others: tuple[str, ...] = ()
    column: str = ""


def settle_task(draft: Draft) -> str:
    interview = draft.interview
    if task := interview["task"]:
        return str(task)
    if interview.given.keys() & _OF_CLASSES:
        reading = _Reading(("multiclass",), "the options name classes")
    elif interview.given.keys() & _OF_YES_OR_NO:
        return "binary"
    else:
        signs = _Signs(draft)
        reading = signs.of_class_scores() or signs.of_predicted_classes() or signs.of_amounts() or _Reading(("binary",))
    task, options = reading.likely[0], (*reading.likely, *reading.others)
    if len(options) == 1 or (reading.likely == ("binary",) and not interview.is_terminal):
        interview.notes += [
            f"If {reading.column!r} comes from {_MEANINGS[other]}, add --task {other}." for other in reading.others
        ]
        interview.guess("task", task, reading.why)
    else:
        text = f"Does {reading.column!r} come from {' or '.join(_MEANINGS[each] for each in options)}?"
        task = str(interview.choose(Question("task", text, reading.likely, reading.others, _TASKS, why=reading.why)))
        if len(reading.likely) > 1 and not interview.is_terminal:
            raise InputError("Every further question depends on the task.")
    if task == "binary":
        del interview.settings["task"]
    return task


class _Signs:
    """What the columns say of the task. A column that an option names stands alone in its role."""

    def __init__(self, draft: Draft) -> None:
        self.draft, self.given = draft, draft.interview.given
        self.logged, self.everywhere = draft.free(draft.log), draft.free(draft.log, *draft.sides)
        self.scores = self._named("score", best(candidates.scores(self.logged)))
        labels = self._named("label", best(candidates.labels(self.everywhere)))
        self.yes_or_no_labels = [field for field in labels if len(field.outcomes) == 2]
        decisions = self._named("decision", best(candidates.decisions(self.logged)))
        self.yes_or_no_decisions = [field for field in decisions if field.outcomes]

    def _named(self, key: str, otherwise: list[SampledColumn]) -> list[SampledColumn]:
        if key not in self.given:
            return otherwise
        found = (table.field(self.given[key]) for table in (self.draft.log, *self.draft.sides))
        return [field for field in found if field and self.given[key] != NONE][:1]

    def of_class_scores(self) -> _Reading | None:
        if "score" in self.given:
            is_list = self.draft.log.field(f"{self.given['score']}[2]")
            return _Reading(("multiclass",), "the score is a list") if is_list else None
        joined = self.draft.free(*self.draft.sides)
        if not (found := class_scores(self.logged, joined)):
            if (in_percent := class_scores(self.logged, joined, total=100)) and not self.yes_or_no_labels:
                raise InputError(
                    f"{self.draft.log.name}: {in_percent[0].name} add up to 100. Supply probabilities, write "
                    "percentages with their % sign, or name another score with --score."
                )
            return None
        # Another model's probabilities may be the inputs of a binary one.
        has_own_score = set(self.scores) - {field for each in found for field in each.fields}
        has_outcome = self.yes_or_no_labels or self.yes_or_no_decisions
        if has_own_score and has_outcome and not best(predicted_classes(self.logged)):
            return _Reading(("binary",), others=("multiclass",), column=found[0].name)
        return _Reading(("multiclass",), f"{len(found[0].fields)} probabilities add up to 1 in each row")

    def of_predicted_classes(self) -> _Reading | None:
        named = self._named("decision", best(predicted_classes(self.logged)))
        predicted = next(filter(holds_classes, named), None)
        if predicted is None or (self.scores == [predicted] and "score" in self.given):
            return None
        if predicted.numbers and (predicted.words & AMOUNT or "threshold" in self.given):
            return None
        known = list(class_values(predicted))
        # An application that was withdrawn got no decision, which makes no third class.
        if len(set(known) - names.UNDECIDED) < 3:
            return None
        labels = self._named("label", best(true_classes(self.everywhere, known, self.draft.log)))
        is_paired = any(len(class_values(field).keys() & known) > 2 for field in labels if field is not predicted)
        scores = [field for field in self.scores if field is not predicted and "confidence" not in field.words]
        if ("score" in self.given and self.scores) or (scores and self.yes_or_no_labels):
            return None
        why, column = f"{predicted.name} holds {len(known)} classes", predicted.name
        if not is_paired and (scores or self.yes_or_no_labels or self.yes_or_no_decisions):
            return None
        # Beside the model's own yes or no, an `action` is what somebody did next.
        if not predicted.words & _MODELS_OWN and any(f.words & _MODELS_OWN for f in self.yes_or_no_decisions):
            return _Reading(("binary",), others=("multiclass",), column=column)
        has_words = not all(field.numbers for field in (predicted, *labels))
        if has_words or predicted.words & names.CLASS or "decision" in self.given:
            return _Reading(("multiclass",), why)
        if len(known) > _MOST_NUMBERED_CLASSES:
            return None
        if is_paired:
            return _Reading(("multiclass",), f"GUESS: {why}", ("regression",), column)
        return None if labels else _Reading(("multiclass", "regression", "binary"), column=column)

    def of_amounts(self) -> _Reading | None:
        if self.given.get("decision", NONE) != NONE:
            return None
        ranks = predicted_amounts(self.logged)
        scores = self._named("score", [field for rank in ranks for field in rank])
        if not (scores := [field for field in scores if field.numbers and not field.outcomes]):
            return None
        has_probability = any(map(candidates.is_probability, self.scores))
        # A feature may be named like an outcome, but hardly `label` or `predicted`.
        is_yes_or_no = any("label" in self.given or f.words & names.TRUE for f in self.yes_or_no_labels)
        for score in scores:
            labels = candidates.measures(self._named("label", best(true_amounts(score, self.everywhere))))
            if candidates.is_probability(score):
                labels = [field for field in labels if self._is_predicted_by_fraction(field, score)]
            if labels:
                if is_yes_or_no or self._has_binary_model_beside(score, labels):
                    return _Reading(("binary",), others=("regression",), column=score.name)
                return _Reading(("regression",), f"{score.name} and {labels[0].name} are both amounts")
        return None if has_probability else self._of_lone_amount(scores[0])

    def _is_predicted_by_fraction(self, label: SampledColumn, score: SampledColumn) -> bool:
        """A score from 0 to 1 is a probability, unless the label is plainly an amount of that size."""
        # Beside 0 and 1, a few other whole numbers are codes, such as -1 for a label that is not known.
        is_coded = label.n_distinct <= _MOST_CODES
        if self.yes_or_no_labels or not has_scale_of(score, label) or (is_coded and not score.words & AMOUNT):
            return False
        is_plain = "label" in self.given or (label.words <= names.TRUE and not self.yes_or_no_decisions)
        return is_plain or bool(score.words & (_MODELS_OWN | names.ESTIMATED))

    def _has_binary_model_beside(self, amount: SampledColumn, labels: list[SampledColumn]) -> bool:
        """Whether the other columns are more than inputs to the amount, which may then be an input itself."""
        scores = [field for field in self.scores if field is not amount and field not in labels]
        has_probability = not candidates.is_probability(amount) and any(map(candidates.is_probability, scores))
        n_outcomes = bool(self.yes_or_no_labels) + bool(self.yes_or_no_decisions)
        if amount.words & names.PREDICTED or "score" in self.given:
            return bool(scores) and n_outcomes >= (1 if has_probability else 2)
        return has_probability or bool(self.yes_or_no_decisions or (scores and self.yes_or_no_labels))

    def _of_lone_amount(self, score: SampledColumn) -> _Reading | None:
        """With no true amount, only the name tells points of risk from a price."""
        is_points = score.words & names.SCORE - names.PREDICTED - {"output", "outputs"}
        is_amount = score.words & AMOUNT and not is_points
        has_outcome = self.yes_or_no_labels or self.yes_or_no_decisions or candidates.binary_scores(self.logged)
        if has_outcome or is_points or "threshold" in self.given:
            may_be = is_amount or not (has_outcome or "threshold" in self.given)
            return _Reading(("binary",), others=("regression",), column=score.name) if may_be else None
        if is_amount:
            return _Reading(("regression",), f"GUESS: {score.name} is named like an amount", ("binary",), score.name)
        if candidates.unnamed_probabilities(self.logged) or any(candidates.labels(self.everywhere)):
            return None
        return _Reading(("regression", "binary"), column=score.name)
