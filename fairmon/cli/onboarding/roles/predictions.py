"""The log, and its score and decision."""

import shlex
from math import isfinite
from typing import Any

from fairmon.cli.onboarding import names
from fairmon.cli.onboarding.interview import NONE, Question
from fairmon.cli.onboarding.roles import candidates
from fairmon.cli.onboarding.roles.candidates import best
from fairmon.cli.onboarding.roles.class_columns import holding, predicted_classes
from fairmon.cli.onboarding.roles.draft import Draft
from fairmon.cli.onboarding.tables import SampledColumn, SampledTable
from fairmon.errors import InputError
from fairmon.text import listing


def find_log(tables: list[SampledTable], given: dict[str, Any]) -> SampledTable:
    def merit(table: SampledTable) -> tuple[object, ...]:
        named = [bool(table.field(given[key])) for key in ("score", "decision", "time") if key in given]
        probabilities, points = candidates.scores(table.fields)
        decisions = best(candidates.decisions(table.fields)) or candidates.binary_scores(table.fields)
        signs = (probabilities, decisions or points, best(candidates.times(table.fields)), decisions)
        estimates = [field for field in candidates.measures(table.fields) if field.words & names.ESTIMATED]
        weaker = (candidates.unnamed_probabilities(table.fields), estimates or best(predicted_classes(table.fields)))
        return (*named, *map(bool, (*signs, *weaker)))

    merits = {table: merit(table) if len(tables) > 1 else () for table in tables if table.n_rows}
    if not merits:
        raise InputError(f"{tables[0].name}: there are no rows{' that match --where' * ('where' in given)}.")
    first, *rivals = [table for table in merits if merits[table] == max(merits.values())]
    if rivals:
        raise InputError(
            f"{listing(table.name for table in (first, *rivals))} have different columns, and each could be the log of "
            "predictions. Give one log at a time, or name a column that only it has with --score or --decision."
        )
    return first


def settle_predictions(draft: Draft) -> None:
    interview, roles, fields = draft.interview, draft.roles, draft.free(draft.log)
    ranks, decisions = candidates.scores(fields), candidates.decisions(fields)
    why, is_given = "", interview.given.keys() & {"score", "decision"}
    if not (best(ranks) or best(decisions) or candidates.binary_scores(fields) or is_given):
        ranks, why = [candidates.unnamed_probabilities(fields)], "GUESS: it alone holds numbers from 0 to 1"
    if _are_two_classes(tied := best(ranks)) and _has_labels(draft):
        # The labels then show which outcome it is the probability of.
        ranks, why = [tied[1:]], "the probability of the second of two classes"
    roles.score = draft.choose("score", "Which column holds the model's score?", ranks, why=why)
    if not interview.given.keys() & {"threshold", "top"}:
        _settle_decision(draft)
    if not (roles.score or roles.decision):
        raise _nothing_to_audit(draft.log)
    if roles.score and (numbers := roles.score.numbers):
        settle_decimal(draft)
        if not candidates.is_probability(roles.score):
            interview.guess("raw_score", True, f"scores from {numbers.low:g} to {numbers.high:g} are not probabilities")


def settle_decimal(draft: Draft) -> None:
    if (score := draft.roles.score) and score.numbers and score.numbers.is_ambiguous:
        text = f"In {score.name!r}, which mark is the decimal one?"
        draft.log.decimal = draft.interview.choose(Question("decimal", text, [".", ","]))
        del score.numbers


def _are_two_classes(fields: list[SampledColumn]) -> bool:
    """Whether they are the two entries of one list, and add up to 1."""
    if len(fields) != 2 or not fields[0].name.endswith("[0]") or fields[1].name != f"{fields[0].name[:-3]}[1]":
        return False
    total = " + ".join(field.numbers.sql for field in fields if field.numbers)
    return bool(fields[0].table.ask(f"median(abs({total} - 1)) < 0.01")[0])


def _has_labels(draft: Draft) -> bool:
    found = best(candidates.labels([field for table in (draft.log, *draft.sides) for field in table.fields]))
    return any(field.n_present for field in found) and draft.interview["label"] != NONE


def _settle_decision(draft: Draft) -> None:
    score, fields = draft.roles.score, draft.free(draft.log)
    named, others, why = best(candidates.decisions(fields)), [], ""
    if score:
        # Beside a score, an `outcome` of "hired" is what the score predicts.
        ranks = [[field for field in named if field.words & names.PREDICTED or not field.words & names.LABEL]]
        if not best(ranks) and "decision" not in draft.interview.given:
            labels = best(candidates.labels(draft.free(draft.log, *draft.sides)))
            likely, others = candidates.actions(fields, score, has_label=bool(labels or draft.interview["label"]))
            ranks, why = [likely], "GUESS: it seems to record what was done with the score"
    else:
        vague = [field for field in fields if field.words & names.RESULT and field.outcomes]
        ranks = [named, vague]
        # Beside the model's own 0 or 1, a column such as `hired` may well be the outcome.
        if scores := candidates.binary_scores(fields):
            ranks.insert(0, [field for field in named if field.words & names.PREDICTED] or scores)
        others = [] if best(ranks) else candidates.two_valued(fields)
    if draft.interview["against_rest"]:
        one = draft.interview.given.get("selected", draft.interview["positive"])
        ranks.insert(0, holding(one, fields, names.PREDICTED))
    text = "Which column holds the decision that was made?"
    draft.roles.decision = draft.choose("decision", text, ranks, others=others, why=why)


def settle_threshold(draft: Draft) -> None:
    interview, roles = draft.interview, draft.roles
    if roles.decision or "top" in interview.given:
        return

    def parse(answer: str) -> float | None:
        try:
            if isfinite(value := float(answer)) and (interview["raw_score"] or 0 <= value <= 1):
                return value
        except ValueError:
            if answer.lower() == NONE and interview["raw_score"]:
                return None
        raise InputError("Type a number" + ("." if interview["raw_score"] else " from 0 to 1."))

    text, default = "Above which score is the decision 1?", "" if interview["raw_score"] else "0.5"
    interview.enter("threshold", text, default, parse, "GUESS: the decision is 1 when the score is above this")
    if interview["threshold"] is None and interview["label"]:
        interview.notes.append("With no threshold, only predictive parity is checked. Set one to compare decisions.")
    elif interview["threshold"] is None:
        interview.leave_open(f"{text} With no label, nothing else can be checked.", "--threshold NUMBER")


def too_many_values(field: SampledColumn) -> str:
    values = listing(text for text in field.counts if text is not None)
    return (
        f"{field.name!r} holds {values}, and a decision or label has two values. To use it, keep two with --where, "
        "take one against the rest with --positive CLASS --against-rest, or treat each as a class with "
        "--task multiclass."
    )


def _nothing_to_audit(log: SampledTable) -> InputError:
    if nearly := candidates.many_valued(log.fields):
        return InputError(f"{log.name}: there is no score. {too_many_values(nearly[0])}")
    label = next(iter(best(candidates.labels(log.fields))), None)
    advice = f", as in --decision {shlex.quote(label.name)} if that is what was decided" if label else ""
    if amounts := candidates.named_amounts(log.fields):
        advice += f". For a predicted amount, give it as in --task regression --score {shlex.quote(amounts[0].name)}"
    once = (
        "" if best(candidates.times(log.fields)) else " With no time column, it suits `fairmon audit`, not a monitor."
    )
    return InputError(
        f"{log.name}: no column looks like a model's score or a decision. Name one with --score or --decision{advice}."
        f"{once} If it is training data, `fairmon study` compares models on it. "
        f"Its columns are {listing((field.name for field in log.fields), most=30)}."
    )
