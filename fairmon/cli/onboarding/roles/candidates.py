"""Which columns could play each role. Each function gives ranks, best first: a rank of several is a tie."""

from collections.abc import Sequence

import numpy as np

from fairmon.cli.onboarding import names
from fairmon.cli.onboarding.tables import MOST_VALUES, SampledColumn
from fairmon.config.spelling import loose
from fairmon.ingest import column_names
from fairmon.ingest.formats.files import FOLDER_TIME
from fairmon.ingest.vocabulary import two_valued_keys
from fairmon.metrics.delong import auc_with_influence
from fairmon.sql import literals

Ranks = list[list[SampledColumn]]
_MOST_VERSIONS = 100
_MOST_STATUSES = 10
_OLDEST = 125
# The AUC of the score for a column.
_FOLLOWS, _IS_FIXED = 0.9, 0.995


def best(ranks: Ranks) -> list[SampledColumn]:
    return next(filter(None, ranks), [])


def is_probability(field: SampledColumn) -> bool:
    return field.numbers is not None and 0 <= field.numbers.low <= field.numbers.high <= 1


def is_key(field: SampledColumn) -> bool:
    """Whether it is named like an id: loan_no and customerid are, and num_loans is not."""
    name = loose(field.name)
    ending = next((word for word in sorted(column_names.ID, key=len, reverse=True) if name.endswith(word)), None)
    is_named = "id" in field.words or ending in field.words or name.removesuffix("id") in names.PERSON
    return is_named and loose(field.name) not in names.VERSION and not field.outcomes


def is_person(field: SampledColumn) -> bool:
    return names.is_of_a_person(field.name)


def scores(fields: Sequence[SampledColumn]) -> Ranks:
    named = [f for f in fields if f.words & names.SCORE and not is_key(f) and _is_measure(f)]
    return [[f for f in named if is_probability(f)], [f for f in named if not is_probability(f)]]


def measures(fields: Sequence[SampledColumn]) -> list[SampledColumn]:
    """Numbers that are no code, id, time or attribute."""
    found = (field for field in fields if _is_measure(field) and not (is_key(field) or attribute_kind(field)))
    return [field for field in found if not field.holds_times]


def named_amounts(fields: Sequence[SampledColumn]) -> list[SampledColumn]:
    return [field for field in measures(fields) if field.words & names.AMOUNT]


def unnamed_probabilities(fields: Sequence[SampledColumn]) -> list[SampledColumn]:
    return [field for field in fields if _is_measure(field) and is_probability(field)]


def decisions(fields: Sequence[SampledColumn]) -> Ranks:
    taken = names.GRANTED | names.REFUSED

    def is_decision(field: SampledColumn) -> bool:
        if field.words & names.PREDICTED:
            return True
        if field.words & (names.GOOD_OUTCOME | names.BAD_OUTCOME) or attribute_kind(field):
            return False
        # An `approved` or a `flagged` is a decision, and a `smoker_flag` is not.
        return bool(field.words & taken - {"flag"} or field.words == {"flag"}) or _holds(
            field, taken - {"pass", "fail"}
        )

    return [[field for field in fields if is_decision(field) and field.outcomes]]


def binary_scores(fields: Sequence[SampledColumn]) -> list[SampledColumn]:
    """A `score` of 0 or 1 is the model's decision."""
    return [field for field in fields if field.words & names.SCORE and _is_coded(field) and not attribute_kind(field)]


def actions(fields: Sequence[SampledColumn], score: SampledColumn, *, has_label: bool) -> Ranks:
    """Two-valued columns that may record what was done with the score: the likely ones, and the possible ones.

    A label can follow a good score closely too. So with no label in sight, only a column that a threshold fixes is
    likely.
    """
    outcomes = {field for rank in labels(fields) for field in rank}
    fit = {field: _separation(field, score) for field in two_valued(fields) if field not in outcomes}
    ranked = sorted(fit, key=lambda field: -fit[field])
    named = [field for field in ranked if field.words & names.ACTION and not field.words & names.EARLIER]
    following = [field for field in ranked if fit[field] >= (_FOLLOWS if has_label else _IS_FIXED)]
    return [(named or following)[:1], [field for field in ranked if _is_coded(field) or field in (*named, *following)]]


def _separation(field: SampledColumn, score: SampledColumn) -> float:
    """How well the score tells a column's two values apart: its AUC, from 0.5 up."""
    if score.numbers is None:
        return 0.5
    keys, one = two_valued_keys(field.counts), next(iter(field.outcomes))
    ones = literals(text for text, key in keys.items() if key == one)
    is_one = f"list_contains({ones}, {field.column.text})"
    sql = f"SELECT {score.numbers.sql} AS score, {is_one} AS is_one FROM {field.table.sample.relation}"
    rows = field.table.connection.execute(f"FROM ({sql}) WHERE score NOT NULL AND is_one NOT NULL").fetchnumpy()
    if len(set(rows["is_one"].tolist())) < 2:
        return 0.5
    auc, _ = auc_with_influence(rows["score"], rows["is_one"], np.ones(len(rows["score"])))
    return max(auc, 1 - auc)


def _is_coded(field: SampledColumn) -> bool:
    return set(field.outcomes) == {"0", "1"}


def labels(fields: Sequence[SampledColumn]) -> Ranks:
    outcome = names.GOOD_OUTCOME | names.BAD_OUTCOME
    fields = [field for field in fields if not field.words & names.PREDICTED and not attribute_kind(field)]
    return [
        [f for f in fields if f.words & names.LABEL - {"class"} and f.outcomes],
        [f for f in fields if (f.words & outcome or f.words == {"class"} or _holds(f, outcome)) and f.outcomes],
        empty_labels(fields),
    ]


def empty_labels(fields: Sequence[SampledColumn]) -> list[SampledColumn]:
    """A young log has no outcomes yet."""
    named = names.LABEL | names.GOOD_OUTCOME | names.BAD_OUTCOME
    return [f for f in fields if f.words & named and not f.words & names.PREDICTED and not f.n_present]


def many_valued(fields: Sequence[SampledColumn]) -> list[SampledColumn]:
    """Those that would be a decision or a label, but for a third value such as "withdrawn"."""
    telling = names.GRANTED | names.REFUSED | names.GOOD_OUTCOME | names.BAD_OUTCOME
    return [
        field
        for field in fields
        if field.words & (names.PREDICTED | names.LABEL | names.RESULT)
        and 2 < field.n_distinct <= _MOST_STATUSES
        and not field.outcomes
        and (field.words & {"decision", "label"} or any(column_names.words(text) & telling for text in field.counts))
    ]


def two_valued(fields: Sequence[SampledColumn]) -> list[SampledColumn]:
    return [field for field in fields if len(field.outcomes) == 2 and not attribute_kind(field)]


def times(fields: Sequence[SampledColumn]) -> Ranks:
    found = [f for f in fields if not f.words & names.NOT_THE_TIME and not is_key(f) and f.holds_times]
    of_label = [f for f in found if f.words & (names.LABEL | names.GOOD_OUTCOME | names.BAD_OUTCOME | {"labelled"})]
    # A folder such as day=2025-01-31/ repeats a finer time.
    coarse = [f for f in found if loose(f.name) in ("year", "quarter", "month", "week", "day", "dt")]
    if of_request := [f for f in found if f.table.layout.format and f.name == "request_time"]:
        return [of_request, [f for f in found if f not in of_request + of_label], of_label]
    of_folders = [f for f in found if f.name == FOLDER_TIME]
    return [[f for f in found if f not in of_label + coarse + of_folders], of_folders or coarse, of_label]


def versions(fields: Sequence[SampledColumn]) -> Ranks:
    return [
        [f for f in fields if loose(f.name).replace(".", "") in spellings and 0 < f.n_distinct <= _MOST_VERSIONS]
        for spellings in (names.VERSION, names.VAGUE_VERSION)
    ]


def weights(fields: Sequence[SampledColumn]) -> Ranks:
    return [[field for field in fields if loose(field.name) in names.WEIGHT and field.numbers and field.n_distinct > 1]]


def attribute_kind(field: SampledColumn) -> str | None:
    kind = next((kind for kind, words in names.ATTRIBUTES.items() if field.words & words), None)
    if kind == "age" and not column_names.words(field.name.rpartition(".")[2]) <= names.WITH_AGE:
        return None
    return "other" if loose(field.name) == "group" else kind


def needs_bands(field: SampledColumn) -> bool:
    """Whether it is an age in years."""
    if attribute_kind(field) != "age" or field.n_distinct <= 12 or field.numbers is None:
        return False
    return 12 < field.numbers.high <= _OLDEST


def attributes(fields: Sequence[SampledColumn]) -> Ranks:
    """A rank for each kind of attribute. Within it, the plainest name and an age that is in bands come first."""
    usable = [f for f in fields if attribute_kind(f) and (0 < f.n_distinct < MOST_VALUES or needs_bands(f))]
    usable.sort(key=lambda field: (needs_bands(field), len(field.name)))
    return [[field for field in usable if attribute_kind(field) == kind] for kind in names.ATTRIBUTES]


def _is_measure(field: SampledColumn) -> bool:
    return field.numbers is not None and not (
        field.outcomes and all(key.lstrip("-").isdigit() for key in field.outcomes)
    )


def _holds(field: SampledColumn, words: frozenset[str]) -> bool:
    return not field.column.is_numeric and any(column_names.words(key) & words for key in field.outcomes)
