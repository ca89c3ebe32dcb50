"""A multiclass model: its columns, the name of each class, and which classes people want."""

import shlex
from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from fairmon.cli.onboarding import names
from fairmon.cli.onboarding.interview import NONE, Interview, Question, Setting
from fairmon.cli.onboarding.roles import candidates
from fairmon.cli.onboarding.roles.class_columns import (
    ClassScores,
    class_scores,
    class_values,
    holds_classes,
    name_key,
    predicted_classes,
    shared_classes,
    true_classes,
)
from fairmon.cli.onboarding.roles.draft import Draft, Roles
from fairmon.cli.onboarding.roles.labelled import LabelledSample
from fairmon.cli.onboarding.roles.labels import settle_label_column
from fairmon.cli.onboarding.tables import SampledColumn
from fairmon.config.classes import DIRECTIONS
from fairmon.errors import InputError
from fairmon.text import listing

_CLEAR_Z = 3


def settle_predictions(draft: Draft) -> None:
    interview, roles = draft.interview, draft.roles
    if scores := _chosen_scores(draft):
        roles.class_scores = scores.fields
        draft.taken |= {*scores.fields, *scores.name_columns}
    if "threshold" not in interview.given:
        fields = draft.free(draft.log)
        others = [field for field in fields if field.words & names.RESULT and holds_classes(field)]
        # A model may never predict a rare class.
        known = set(map(name_key, _written_names(interview, scores))) if scores else set()
        fewer = [f for f in fields if f.words & names.PREDICTED and set() < class_values(f).keys() <= known]
        text = "Which column holds the predicted class?"
        roles.decision = draft.choose("decision", text, [*predicted_classes(fields), fewer], others=others)
    if not (scores or roles.decision):
        raise InputError(
            f"{draft.log.name}: no column looks like a predicted class, and no probabilities add up to 1. Name them "
            f"with --decision or --class-score. Its columns are {listing((f.name for f in draft.log.fields), most=30)}."
        )
    if not scores and (unused := [f.name for f in draft.free(draft.log) if f.words & names.SCORE - names.PREDICTED]):
        interview.notes.append(
            f"Not used: {listing(unused, most=4)}. Calibration needs a probability for each class, adding up to 1, as "
            "columns or as a list in JSON with the classes in a fixed order."
        )


def _chosen_scores(draft: Draft) -> ClassScores | None:
    interview, log = draft.interview, draft.log

    def column(name: str) -> SampledColumn:
        return log.field(name) or SampledColumn(log, log.whole.column(name, "score"))

    if interview["class_scores"]:
        return ClassScores(tuple(map(column, interview["class_scores"].values())))
    if (name := interview["score"]) == NONE:
        del interview.settings["score"]
        return None
    if name:
        column(f"{name}[1]")
        return ClassScores(tuple(filter(None, (log.field(f"{name}[{k}]") for k in range(len(log.fields))))))
    found = {
        each.name: each for each in class_scores(draft.free(log), draft.free(*draft.sides)) if each.has_fixed_order
    }
    if len(found) > 1 and not interview.is_terminal:
        options = (_flags(each, each.own_names) for each in found.values())
        interview.leave_open("Which columns hold the probabilities of the classes?", " or ".join(options))
    elif len(found) > 1:
        name = interview.choose(Question("score", "Which columns hold the probabilities of the classes?", list(found)))
        del interview.settings["score"]
    return found[name or next(iter(found))] if found else None


def _flags(scores: ClassScores, classes: Sequence[str]) -> str:
    if scores.list_name:
        return shlex.join(["--score", scores.list_name, "--classes", *classes])
    return shlex.join(["--class-score", *(f"{c}={f.name}" for c, f in zip(classes, scores.fields, strict=True))])


def settle_label(draft: Draft) -> None:
    roles, fields = draft.roles, draft.free(*draft.sides, draft.log)
    known = list(class_values(roles.decision)) if roles.decision else []
    if roles.class_scores and (len(known) < 3 or not ClassScores(roles.class_scores).is_numbered):
        known = list(map(name_key, _written_names(draft.interview, ClassScores(roles.class_scores))))
    ranks = [*true_classes(fields, known, draft.log), candidates.empty_labels(fields)]
    is_named = all(field.words & names.TRUE for field in candidates.best(ranks))
    why = "" if is_named else "GUESS: it seems to hold the true class"
    others = (
        [] if candidates.best(ranks) else [f for f in fields if holds_classes(f) and len(class_values(f)) == len(known)]
    )
    settle_label_column(draft, "Which column holds the true class?", ranks, others, why)


def settle_meaning(draft: Draft) -> None:
    interview, roles = draft.interview, draft.roles
    classes = _name_scores(interview, roles) if roles.class_scores else _name_classes(interview, roles)
    _settle_directions(interview, classes)
    if roles.label and roles.label.n_present and roles.time:
        LabelledSample(interview, roles).settle_delay()


def _written_names(interview: Interview, scores: ClassScores) -> list[str]:
    listed = [name for field in scores.name_columns for name in class_values(field).values()]
    return list(interview.given.get("class_scores") or interview.given.get("classes") or listed or scores.own_names)


def _name_classes(interview: Interview, roles: Roles) -> list[str]:
    """With no scores, the classes are the values of the decision and the label."""
    assert roles.decision
    predicted, true = shared_classes(roles.decision, roles.label)
    if true and not predicted.keys() & true.keys():
        raise InputError(
            f"{roles.decision.name!r} holds {listing(predicted.values())}, and {interview['label']!r} holds "
            f"{listing(true.values())}. Write the classes alike in both, or add --label {NONE}."
        )
    interview.guess("classes", sorted((predicted | true).values()), "a row with any other value goes to quarantine")
    return list(interview["classes"])


def _values(field: SampledColumn | None, *, are_labels: bool = False) -> dict[str, str]:
    return class_values(field, are_labels=are_labels) if field else {}


def _name_scores(interview: Interview, roles: Roles) -> list[str]:
    """The class of each probability, spelled as the labels are."""
    scores, why = ClassScores(roles.class_scores), "each class, and the column of its probability"
    classes = _written_names(interview, scores)
    if not interview.given.keys() & {"class_scores", "classes"}:
        spelled, own = _values(roles.label) or _values(roles.decision), set(map(name_key, classes))
        if not (own <= spelled.keys() and not scores.is_numbered) and not set(list(spelled)[: len(classes)]) <= own:
            # A word such as "pending" may be the commonest label, and is a class only if one is missing without it.
            settled = _values(roles.label, are_labels=True)
            classes, why = _names_from_rows(interview, roles, settled if len(settled) >= len(classes) else spelled)
        else:
            classes = [spelled.get(name_key(name), name) for name in classes]
            why = "in the order of the list" if scores.list_name else why
    if len(classes) != len(scores.fields):
        raise InputError(f"--classes names {len(classes)} classes, and {scores.name} has {len(scores.fields)}.")
    if scores.list_name and not interview["class_scores"]:
        interview.guess("score", scores.list_name, "a list with the probability of each class")
        interview.guess("classes", classes, why)
    else:
        interview.settings.pop("classes", None)
        interview.guess("class_scores", {c: f.name for c, f in zip(classes, scores.fields, strict=True)}, why)
    is_foreign = roles.decision and not class_values(roles.decision).keys() & set(map(name_key, classes))
    if is_foreign and "decision" not in interview.given:
        name = interview.settings.pop("decision").value
        interview.notes.append(f"{name!r} names the classes in another way, so the decision is the likeliest class.")
    return classes


def _names_from_rows(interview: Interview, roles: Roles, spelled: dict[str, str]) -> tuple[list[str], str]:
    """Give each class the probability that is highest in its rows."""
    scores, n_classes = ClassScores(roles.class_scores), len(roles.class_scores)
    keys, classes, source = list(spelled)[:n_classes], None, ""
    listed = f"[{', '.join(field.numbers.sql if field.numbers else 'NULL' for field in scores.fields)}]"
    rows = LabelledSample(interview, roles, listed)
    for role, field in (("decision", roles.decision), ("label", roles.label)):
        if field and classes is None and len(keys) == n_classes:
            z = np.array(
                [
                    rows.z_of_each(role, [t for t in field.all_counts if t and name_key(t) == key], n_classes)
                    for key in keys
                ]
            )
            places, chosen = linear_sum_assignment(z.T, maximize=True)
            # The last class has the place that is left.
            if np.sum(z.T[places, chosen] < _CLEAR_Z) <= 1:
                classes, source = [spelled[keys[k]] for k in chosen], field.name
    text = f"Which class does each of {listing(field.name for field in scores.fields)} stand for, in that order?"

    def parse(answer: str) -> list[str]:
        if len(found := _split(answer)) != n_classes:
            raise InputError(f"Type {n_classes} classes, with commas between them.")
        return found

    if interview.is_terminal:
        return interview.ask(f"{text} Put commas between them.", ", ".join(classes) if classes else None, parse), ""
    if classes is None:
        values = listing(spelled.values())
        interview.leave_open(f"{text} The rows hold {values}.", "--classes and the names, with spaces between them")
    return classes or scores.own_names, f"GUESS: each probability is highest where {source} is that class"


def _settle_directions(interview: Interview, classes: list[str]) -> None:
    if interview.given.keys() & set(DIRECTIONS):
        return
    guesses = {
        key: [name for name in classes if names.welcome_class(name) is is_wanted]
        for key, is_wanted in (("favorable_classes", True), ("unfavorable_classes", False))
    }
    if interview.is_terminal:
        _ask_directions(interview, classes, guesses)
    else:
        for key, found in guesses.items():
            if found:
                claim = "people want" if key == "favorable_classes" else "people are harmed by"
                interview.settings[key] = Setting(found, f"GUESS, from the words: {claim} these classes")
    if any(interview[key] for key in DIRECTIONS):
        return
    question = f"Which of {listing(classes)} do people want?"
    options = "--favorable-class, --unfavorable-class, or --class-order from the least wanted to the most"
    if interview["label"]:
        interview.notes.append(
            f"{question} Until you set favorable_classes, unfavorable_classes or class_order, groups are compared only "
            "on calibration and accuracy, and not on how often they get each class."
        )
    else:
        interview.leave_open(f"{question} With no label, nothing else can be checked.", options)


def _ask_directions(interview: Interview, classes: list[str], guesses: dict[str, list[str]]) -> None:
    def among(allowed: list[str], *, needs_all: bool = False) -> Callable[[str], list[str] | None]:
        def parse(answer: str) -> list[str] | None:
            if answer.lower() == NONE and answer not in allowed:
                return None
            found = list(dict.fromkeys(str(Question("classes", "", allowed).match(name)) for name in _split(answer)))
            if needs_all and len(found) < len(allowed):
                raise InputError(f"Type all {len(allowed)} classes, or {NONE}.")
            return found

        return parse

    text = f"The classes are {listing(classes, most=20)}. If they have an order, type them with commas between them,"
    interview.enter("class_order", f"{text} from the least wanted to the most.", "", among(classes, needs_all=True))
    if interview["class_order"]:
        return
    for key, text in zip(guesses, ("Which classes do people want?", "Which classes harm people?"), strict=True):
        if left := [name for name in classes if name not in (interview["favorable_classes"] or ())]:
            interview.enter(key, text, ", ".join(name for name in guesses[key] if name in left), among(left))


def _split(answer: str) -> list[str]:
    return [name.strip() for name in answer.split(",")]
