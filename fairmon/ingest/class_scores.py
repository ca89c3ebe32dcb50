"""A multiclass model's probabilities: how they are read and checked, and which class they make likeliest."""

from collections.abc import Mapping

from fairmon.config.classes import AuditedClass
from fairmon.config.read_spec import ReadSpec
from fairmon.errors import InputError
from fairmon.ingest.nested.paths import as_json
from fairmon.ingest.numbers import is_unread, probability
from fairmon.ingest.source import Column, Source
from fairmon.ingest.value_rules import ValueRule
from fairmon.text import listing

# How far from 1 a row's probabilities may add up: in any row, and at most in one that was rounded.
_SLACK, _MOST_ROUNDING = 0.01, 0.25
_RANGE_ADVICE = "Supply probabilities: apply softmax to logits, and write percentages with their % sign."
_SUM_ADVICE = (
    "The probabilities of all classes must add up to 1. Is a class left out, or a column named twice? If a row can "
    "have several classes at once, audit each as a binary model."
)


def read_class_scores(found: Mapping[str, Column], spec: ReadSpec) -> tuple[dict[str, str], list[ValueRule]]:
    """SQL for each of `spec.class_score_roles`, and the rules for their values. A blank breaks none of them."""
    values = {role: probability(found[role]) for role in spec.class_score_roles}
    rules = [_length_rule(found["score"], spec)] if spec.score else []
    for role, value in values.items():
        rules.append(ValueRule(found[role], f"{value} NOT BETWEEN 0 AND 1", "outside 0 to 1", _RANGE_ADVICE))
        if not found[role].is_numeric:
            rules.append(ValueRule(found[role], is_unread(found[role], value), "not a number"))
    total = f"({' + '.join(values.values())})"

    def is_rounding(digits: int) -> str:
        is_rounded = " AND ".join(f"abs({value} - round({value}, {digits})) < 1e-6" for value in values.values())
        return f"(abs({total} - 1) < {min(len(values) * 0.5 / 10**digits, _MOST_ROUNDING) + 1e-6} AND {is_rounded})"

    is_off = f"if(abs({total} - 1) > {_SLACK}, NOT ({' OR '.join(map(is_rounding, (3, 2, 1)))}), false)"
    name = f"the sum of {spec.score}" if spec.score else " + ".join(found[role].name for role in values)
    return values, [*rules, ValueRule(Column(name, f"round({total}, 4)", "DOUBLE"), is_off, "not 1", _SUM_ADVICE)]


def refuse_other_than_list(source: Source, spec: ReadSpec) -> None:
    """For a column of scores in which no row has an entry for every class."""
    if not (spec.is_multiclass and spec.score) or source.has(spec.score_columns[-1]):
        return
    if (inside := source.fields_of(spec.score)) or source.has(spec.score):
        found = f" It has {listing(inside)}." if inside else ""
        raise InputError(
            f"{source.name}: {spec.score!r} is not a list of {len(spec.classes)} probabilities, one for each class."
            f"{found} List every class in classes, or name each one's column with --class-score LABEL=COL."
        )


def _length_rule(scores: Column, spec: ReadSpec) -> ValueRule:
    length = f"len({scores.sql})" if scores.type.endswith("]") else f"try(json_array_length({as_json(scores)}))"
    is_other = f"coalesce({length} <> {len(spec.classes)}, false)"
    advice = "List every class in classes, in the order of the scores."
    return ValueRule(scores, is_other, f"not a list of {len(spec.classes)} probabilities", advice, wants_list=True)


def has_all_scores(spec: ReadSpec) -> str:
    """SQL over typed rows, in a form that both DuckDB and Spark take. So are the two below."""
    return " AND ".join(f"{role} IS NOT NULL" for role in spec.class_score_roles) or "true"


def likeliest_class(spec: ReadSpec) -> str:
    """Its place among the classes, from 0. A tie goes to the class that is listed first."""
    roles = list(spec.class_score_roles)
    cases = "".join(f" WHEN {role} THEN {k}" for k, role in enumerate(roles))
    return f"CASE greatest({', '.join(roles)}){cases} END"


def score_of_class(spec: ReadSpec, audited: AuditedClass) -> str:
    """Rounded probabilities can add up to a little more than 1."""
    roles = list(spec.class_score_roles)
    total = " + ".join(roles[k] for k in audited.members)
    return f"CASE WHEN {has_all_scores(spec)} THEN least({total}, 1) END"
