"""The columns of a multiclass model: a probability for each class, the predicted class and the true one."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, takewhile

from fairmon.cli.onboarding import names
from fairmon.cli.onboarding.roles import candidates
from fairmon.cli.onboarding.roles.candidates import Ranks
from fairmon.cli.onboarding.tables import SampledColumn, SampledTable
from fairmon.config.classes import MOST_CLASSES
from fairmon.config.spelling import class_key
from fairmon.ingest.class_words import Words
from fairmon.ingest.column_names import words

# Where the parts of a name meet, as in p_low, probs.low, probLow and p0.
_JOINT = re.compile(r"(?<=[\W_])|(?=[\W_])|(?<=[a-z])(?=[A-Z])|(?<=[^\W\d])(?=\d)")
_ENTRY = re.compile(r"(.*)\[(\d+)\]([^\[]*)")
_ROUNDING = 0.025


@dataclass(frozen=True)
class ClassScores:
    """Columns whose values add up to 1 in each row."""

    fields: tuple[SampledColumn, ...]

    @property
    def name(self) -> str:
        return self.list_name or ", ".join(field.name for field in self.fields)

    @property
    def list_name(self) -> str | None:
        """If they are all the entries of one list."""
        name = self.fields[0].name.removesuffix("[0]")
        return name if all(field.name == f"{name}[{k}]" for k, field in enumerate(self.fields)) else None

    @property
    def own_names(self) -> list[str]:
        """What tells the columns apart: `low` and `high` in p_low and p_high."""
        parts = [[part for part in _JOINT.split(field.name) if part] for field in self.fields]
        start, end = (_n_shared([each[::step] for each in parts]) for step in (1, -1))
        return ["".join(each[start : len(each) - end]) or "".join(each) for each in parts]

    @property
    def is_numbered(self) -> bool:
        return all(name.isdecimal() for name in self.own_names)

    @property
    def name_columns(self) -> list[SampledColumn]:
        """A list of the classes that is logged beside them, as in `labels[0]` or `outputs[0].label`."""
        if not self.is_numbered:
            return []
        lists = defaultdict[tuple[str, ...], list[SampledColumn]](list)
        for field in self.fields[0].table.fields:
            if (entry := _ENTRY.fullmatch(field.name)) and field.words & names.CLASS and field not in self.fields:
                lists[entry[1], entry[3]].append(field)
        return next((found for found in lists.values() if len(found) == len(self.fields)), [])

    @property
    def has_fixed_order(self) -> bool:
        """Some servers sort each row's classes by their probability."""
        return all(field.n_distinct == 1 for field in self.name_columns)


def _n_shared(parts: list[list[str]]) -> int:
    return len(list(takewhile(lambda column: len(set(column)) == 1, zip(*parts, strict=False))))


def class_scores(fields: Sequence[SampledColumn], joined: Sequence[SampledColumn], total: int = 1) -> list[ClassScores]:
    """Sets of three or more, but not probabilities of race, or shares that are a model's inputs.

    The values of the `joined` columns, as of the log's, may show that a set's names are classes.
    """
    bounded = [
        f for f in fields if f.numbers and 0 <= f.numbers.low <= f.numbers.high <= total and not candidates.is_key(f)
    ]
    found = list[ClassScores]()
    for family in _families(fields, bounded):
        is_new = not any(set(family) & set(other.fields) for other in found)
        if (
            is_new
            and len(family) > 2
            and _is_of_classes(ClassScores(family), [*fields, *joined])
            and _adds_up(family, total)
        ):
            found.append(ClassScores(family))
    return found


def _families(fields: Sequence[SampledColumn], bounded: list[SampledColumn]) -> Iterator[tuple[SampledColumn, ...]]:
    """Columns whose names start or end alike, from the longest such part, and then those that stand side by side."""
    alike = defaultdict[tuple[str, str], dict[SampledColumn, None]](dict)
    for field in bounded:
        for joint in _JOINT.finditer(field.name):
            alike[field.name[: joint.start()], ""][field] = alike["", field.name[joint.start() :]][field] = None
    families = [tuple(alike[key]) for key in sorted(alike, key=lambda key: -len("".join(key)))]
    families += [tuple(run) for is_in, run in groupby(fields, lambda f: f in bounded and not f.outcomes) if is_in]
    # A column such as p_max may stand beside them.
    trimmed = [part for family in families for part in (family[1:], family[:-1])]
    yield from dict.fromkeys([*families, *trimmed])


def _is_of_classes(scores: ClassScores, fields: Sequence[SampledColumn]) -> bool:
    own = scores.own_names
    is_of_people = sum(bool(words(name) & names.RACES) for name in own) > 1
    if is_of_people or all(map(candidates.attribute_kind, scores.fields)) or not candidates.measures(scores.fields):
        return False
    if all(field.words & names.SCORE or field.name.isdecimal() for field in scores.fields):
        return True
    if all(field.words & names.CLASS for field in scores.fields):
        return True
    # As in pandas' DataFrame(model.predict_proba(X), columns=model.classes_).
    keys = set(map(name_key, own))
    return not scores.is_numbered and any(len(keys & class_values(f).keys()) > 2 for f in fields if not f.numbers)


def _adds_up(family: Sequence[SampledColumn], total: int) -> bool:
    added = f"list_sum([{', '.join(field.numbers.sql for field in family if field.numbers)}])"
    return bool(family[0].table.ask(f"quantile_disc(abs({added} / {total} - 1), 0.9) < {_ROUNDING}")[0])


def name_key(text: str) -> str:
    """`very_high` in a column's name is the class "Very high"."""
    return re.sub(r"(?<=\w)[\s_.-]+(?=\w)", "", class_key(text))


def class_values(field: SampledColumn, *, are_labels: bool = False) -> dict[str, str]:
    """The spelling of each value by its key, commonest first and without slips. A column of measures has none."""
    if field.n_distinct > MOST_CLASSES:
        return {}
    found = Words(field.all_counts, are_labels=are_labels)
    if any(re.fullmatch(r"-?\d*\.\d+|[\[{].*", key) for key in found.rows):
        return {}
    return _spelled(found, [key for key in found.rows if not found.is_slip(key)])


def shared_classes(decision: SampledColumn, label: SampledColumn | None) -> tuple[dict[str, str], dict[str, str]]:
    """As `class_values` for each of the two, by the rules that an audit finds its classes by."""
    predicted, true = Words(decision.all_counts), Words(label.all_counts if label else {}, are_labels=True)
    of_decision, of_label = (
        _spelled(words, [key for key in words.rows if key not in words.strays_beside(other)])
        for words, other in ((predicted, true), (true, predicted))
    )
    return of_decision, of_label


def _spelled(words: Words, keys: list[str]) -> dict[str, str]:
    # Spark writes the class 2 as 2.0.
    return {name_key(key): key if re.fullmatch(r"-?\d+[.,]0+", words.shown[key]) else words.shown[key] for key in keys}


def holds_classes(field: SampledColumn) -> bool:
    """Whether it has more than two, apart from a few strays."""
    is_other = candidates.attribute_kind(field) or candidates.is_key(field) or field.holds_times
    return 2 < field.n_distinct <= MOST_CLASSES and not is_other and not field.outcomes and len(class_values(field)) > 2


def predicted_classes(fields: Sequence[SampledColumn]) -> Ranks:
    """Words come before the numbers that stand for them."""
    found = [f for f in fields if f.words & (names.PREDICTED | {"predict"}) and holds_classes(f)]
    return [[field for field in found if not field.numbers], [field for field in found if field.numbers]]


def holding(one: object, fields: Sequence[SampledColumn], named_like: frozenset[str]) -> list[SampledColumn]:
    """The columns of several classes that have the one which is audited against the rest."""
    found = (field for field in fields if field.words & named_like and holds_classes(field))
    return [field for field in found if name_key(str(one)) in class_values(field)]


def true_classes(fields: Sequence[SampledColumn], known: Sequence[str], log: SampledTable) -> Ranks:
    """`known` has the keys of the model's classes."""
    found = [
        f for f in fields if not f.words & names.PREDICTED and f.n_distinct > 1 and not candidates.attribute_kind(f)
    ]
    named = [f for f in found if f.words & names.TRUE and not f.holds_times and len(class_values(f)) > 1]
    matching = [f for f in found if 2 * len(class_values(f).keys() & known) > max(len(class_values(f)), len(known), 2)]
    joined = [f for f in found if f.table is not log and not any(candidates.attributes(f.table.fields))]
    return [
        [field for field in named if field in matching],
        [field for field in named if holds_classes(field)],
        [field for field in matching if field in joined],
        # Small numbers match by chance, and a class that a person was in before is an input.
        [f for f in matching if (not f.numbers or f.words & names.CLASS) and not f.words & names.EARLIER],
        [field for field in joined if holds_classes(field)],
    ]
