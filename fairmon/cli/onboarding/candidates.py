"""Which columns could play each role. Each function gives ranks, best first: a rank of several is a tie."""

from collections.abc import Sequence

from fairmon.cli.onboarding import names
from fairmon.cli.onboarding.tables import MOST_VALUES, Field
from fairmon.config.spelling import loose

Ranks = list[list[Field]]
_MOST_VERSIONS = 100
_MOST_STATUSES = 10
_OLDEST = 125


def best(ranks: Ranks) -> list[Field]:
    return next(filter(None, ranks), [])


def is_probability(field: Field) -> bool:
    return field.numbers is not None and 0 <= field.numbers.low <= field.numbers.high <= 1


def is_key(field: Field) -> bool:
    """Whether it is named like an id: loan_no and customerid are, and num_loans is not."""
    name = loose(field.name)
    ending = next((word for word in sorted(names.ID, key=len, reverse=True) if name.endswith(word)), None)
    is_named = "id" in field.words or ending in field.words or name.removesuffix("id") in names.PERSON
    return is_named and loose(field.name) not in names.VERSION and not field.outcomes


def is_person(field: Field) -> bool:
    return bool(field.words & names.PERSON) or loose(field.name).removesuffix("id") in names.PERSON


def scores(fields: Sequence[Field]) -> Ranks:
    named = [f for f in fields if f.words & names.SCORE and not is_key(f) and _is_measure(f)]
    return [[f for f in named if is_probability(f)], [f for f in named if not is_probability(f)]]


def unnamed_probabilities(fields: Sequence[Field]) -> list[Field]:
    return [field for field in fields if _is_measure(field) and is_probability(field)]


def decisions(fields: Sequence[Field]) -> Ranks:
    taken = names.GRANTED | names.REFUSED

    def is_decision(field: Field) -> bool:
        if field.words & names.PREDICTED:
            return True
        if field.words & (names.GOOD_OUTCOME | names.BAD_OUTCOME) or attribute_kind(field):
            return False
        # An `approved` or a `flagged` is a decision, and a `smoker_flag` is not.
        return bool(field.words & taken - {"flag"} or field.words == {"flag"}) or _holds(
            field, taken - {"pass", "fail"}
        )

    return [[field for field in fields if is_decision(field) and field.outcomes]]


def labels(fields: Sequence[Field]) -> Ranks:
    outcome = names.GOOD_OUTCOME | names.BAD_OUTCOME
    fields = [field for field in fields if not field.words & names.PREDICTED and not attribute_kind(field)]
    return [
        [f for f in fields if f.words & names.LABEL - {"class"} and f.outcomes],
        [f for f in fields if (f.words & outcome or f.words == {"class"} or _holds(f, outcome)) and f.outcomes],
        # A young log has no outcomes yet.
        [f for f in fields if f.words & (names.LABEL | outcome) and not f.n_present],
    ]


def many_valued(fields: Sequence[Field]) -> list[Field]:
    """Those that would be a decision or a label, but for a third value such as "withdrawn"."""
    telling = names.GRANTED | names.REFUSED | names.GOOD_OUTCOME | names.BAD_OUTCOME
    return [
        field
        for field in fields
        if field.words & (names.PREDICTED | names.LABEL | names.RESULT)
        and 2 < field.n_distinct <= _MOST_STATUSES
        and not field.outcomes
        and (field.words & {"decision", "label"} or any(names.words(text) & telling for text in field.counts))
    ]


def two_valued(fields: Sequence[Field]) -> list[Field]:
    return [field for field in fields if len(field.outcomes) == 2 and not attribute_kind(field)]


def times(fields: Sequence[Field]) -> Ranks:
    found = [f for f in fields if not f.words & names.NOT_THE_TIME and not is_key(f) and f.holds_times]
    of_label = [f for f in found if f.words & (names.LABEL | names.GOOD_OUTCOME | names.BAD_OUTCOME | {"labelled"})]
    # A folder such as day=2025-01-31/ repeats a finer time.
    coarse = [f for f in found if loose(f.name) in ("year", "quarter", "month", "week", "day", "dt")]
    return [[f for f in found if f not in of_label + coarse], coarse, of_label]


def versions(fields: Sequence[Field]) -> Ranks:
    return [
        [f for f in fields if loose(f.name).replace(".", "") in spellings and 0 < f.n_distinct <= _MOST_VERSIONS]
        for spellings in (names.VERSION, names.VAGUE_VERSION)
    ]


def weights(fields: Sequence[Field]) -> Ranks:
    return [[field for field in fields if loose(field.name) in names.WEIGHT and field.numbers]]


def attribute_kind(field: Field) -> str | None:
    kind = next((kind for kind, words in names.ATTRIBUTES.items() if field.words & words), None)
    if kind == "age" and not names.words(field.name.rpartition(".")[2]) <= names.WITH_AGE:
        return None
    return "other" if loose(field.name) == "group" else kind


def needs_bands(field: Field) -> bool:
    """Whether it is an age in years."""
    if attribute_kind(field) != "age" or field.n_distinct <= 12 or field.numbers is None:
        return False
    return 12 < field.numbers.high <= _OLDEST


def attributes(fields: Sequence[Field]) -> Ranks:
    """A rank for each kind of attribute. Within it, the plainest name and an age that is in bands come first."""
    usable = [f for f in fields if attribute_kind(f) and (0 < f.n_distinct < MOST_VALUES or needs_bands(f))]
    usable.sort(key=lambda field: (needs_bands(field), len(field.name)))
    return [[field for field in usable if attribute_kind(field) == kind] for kind in names.ATTRIBUTES]


def _is_measure(field: Field) -> bool:
    return field.numbers is not None and not (
        field.outcomes and all(key.lstrip("-").isdigit() for key in field.outcomes)
    )


def _holds(field: Field, words: frozenset[str]) -> bool:
    return not field.column.is_numeric and any(names.words(key) & words for key in field.outcomes)
