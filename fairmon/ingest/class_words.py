"""Which class each word in a label or decision column stands for, and which words are no class at all."""

import re
from collections import Counter
from collections.abc import Collection, Mapping

from fairmon.config.classes import DIRECTIONS, MOST_CLASSES
from fairmon.config.read_spec import ReadSpec
from fairmon.config.spelling import class_key
from fairmon.config.unknown import UnknownValues
from fairmon.errors import InputError, nearest
from fairmon.ingest.numbers import MISSING_WORDS
from fairmon.text import listing, plural

# For each column as written: how many rows hold each text.
Counts = Mapping[str | None, int]

# A value with fewer rows than these, and a smaller share, has not shown that it is a class.
_FEWEST_ROWS, _LEAST_SHARE = 30, 0.01
# A word is a slip for a similar one that is this many times as common.
_TIMES_AS_COMMON = 20
# Of a race, "declined" says that it is unknown. Among classes it is a decision, unlike "declined to answer".
_DECIDED = re.compile(r"(?!.* to )(.* )?(declin|refus|withh[eo]ld|opt\w* out)|(not |non ?|un)selected$")
# A case that is still open has no true class yet, although a model may well decide to keep one open.
_AWAITED = re.compile(r"(pending|awaiting|not yet|tbd|unlabell?ed|not labell?ed|no label)\b")
LEAVE_OUT = "Correct them, or leave them out with --where (where = ...)."


class Words:
    """A column's values, whatever their spelling, commonest first. Those in `known` are real, however they read."""

    def __init__(self, counts: Counts, known: Collection[str] = (), *, are_labels: bool = False) -> None:
        self._are_labels = are_labels
        self.rows, self.shown, self._known = Counter[str](), dict[str, str](), set(map(class_key, known))
        keys = {text: class_key(text) for text in counts if text}
        # Beside words such as spam, "none" is a class. Beside codes it is Python's word for a blank.
        has_words = any(key not in MISSING_WORDS and not key.isdecimal() for key in keys.values())
        for text in sorted(keys, key=lambda text: (-counts[text], text)):
            if (
                (key := keys[text]) not in MISSING_WORDS
                or (key and key in self._known)
                or (key == "none" and has_words)
            ):
                self.rows[key] += counts[text]
                self.shown.setdefault(key, text.strip())
        self.rows = Counter(dict(self.rows.most_common()))

    def is_slip(self, key: str) -> bool:
        """Whether it says that the value is unknown, or is a mistyped form of another. Codes such as A12 are not."""
        if key in self._known:
            return False
        common = [other for other, n in self.rows.items() if n >= _TIMES_AS_COMMON * self.rows[key]]
        # "Very high" and "inactive" are no slips for "high" and "active".
        alike = [other for other in common if abs(len(other) - len(key)) <= 1]
        is_typo = not re.search(r"\d", key) and (nearest(key, alike) or sorted(key) in map(sorted, alike))
        spaced = re.sub("[_-]", " ", key)
        is_unknown = self.shown[key] in UnknownValues() and not _DECIDED.match(spaced)
        return bool(is_typo or is_unknown or (self._are_labels and _AWAITED.match(spaced)))

    def is_class(self, key: str) -> bool:
        """Whether the rows alone show that it is one."""
        enough = min(_FEWEST_ROWS, _LEAST_SHARE * self.rows.total())
        return self.rows[key] > enough and not self.is_slip(key)

    def strays_beside(self, other: "Words") -> list[str]:
        """Those that may be no class. A value that both the labels and the decisions hold is one."""
        alone = [key for key in self.rows if key not in other.rows and key not in self._known]
        # A model predicts only classes, however seldom. A label may be mistyped, or be "None" for a blank.
        if self._are_labels:
            return [key for key in alone if not self.is_class(key) or key == "none"]
        return list(filter(self.is_slip, alone))

    def counted(self, keys: Collection[str]) -> str:
        return listing((f"{self.shown[key]!r} ({plural(self.rows[key], 'row')})" for key in keys), 6, str)


def class_places(spec: ReadSpec, counts: Counts) -> dict[str, int]:
    """For each text that names a class, that class's place in `spec.classes`."""
    place = {class_key(name): k for k, name in enumerate(spec.classes)}
    return {text: place[key] for text in counts if text and (key := class_key(text)) in place}


def class_strays(spec: ReadSpec, counts: Counts) -> frozenset[str]:
    """The texts that are no class, nor a word for none."""
    known = {*map(class_key, spec.classes), *MISSING_WORDS}
    return frozenset(text for text in counts if text and class_key(text) not in known)


def refuse_strays(role: str, spec: ReadSpec, counts: Counts) -> None:
    """`role` is label or decision."""
    if not (strays := Words({text: counts[text] for text in class_strays(spec, counts)})).rows:
        return
    found = f"The {role} column {getattr(spec, role)!r} holds {strays.counted(strays.rows)}"
    classes = f"the classes are {listing(spec.classes)}"
    if all(key.isdecimal() for key in strays.rows) and not class_places(spec, counts):
        example = "--class-score 0=COL 1=COL ..." if spec.class_scores else "--classes 0 1 ..."
        raise InputError(f"{found}, but {classes}. Name each class by its code, as in {example}")
    near = nearest(next(iter(strays.shown.values())), spec.classes)
    advice = f"Is {near!r} meant?" if near else "If that is a class, name it too."
    raise InputError(f"{found}, but {classes}. {advice} Otherwise leave those rows out with --where (where = ...).")


def words_of(role: str, spec: ReadSpec, counts: Counts) -> Words:
    """`role` is label or decision. A class that any option names is real."""
    directed = (name for key in DIRECTIONS for name in getattr(spec, key, ()))
    ones = (str(one) for one in (spec.positive, spec.selected) if one is not None)
    return Words(counts, [*spec.known, *directed, *ones], are_labels=role == "label")


def slips_among(role: str, spec: ReadSpec, counts: Counts) -> frozenset[str]:
    """The texts that count as no class when one class is audited against the rest."""
    words = words_of(role, spec, counts)
    slips = set(filter(words.is_slip, words.rows))
    return frozenset(text for text in counts if text and class_key(text) in slips)


def offer_classes(counts: Counts, further: Collection[str], positive: object) -> str:
    """The advice for a column whose `further` texts, beyond two values, hold a real class. Otherwise it is empty."""
    words = Words(counts, are_labels=True)
    if len(words.rows) > MOST_CLASSES or not any(words.is_class(class_key(text)) for text in further):
        return ""
    one = (
        "one class against the rest with --positive CLASS"
        if positive is None
        else f"{positive!r} against the rest with"
    )
    return (
        f"If these are classes, audit {one} --against-rest (against_rest = true), or audit every class with "
        '--class-score or --task multiclass (task = "multiclass").'
    )


def refuse_many_classes(column: str, counts: Counts) -> None:
    if len(counts) > MOST_CLASSES and len(Words(counts).rows) > MOST_CLASSES:
        raise InputError(f"{column} has over {MOST_CLASSES} classes, which is the limit. Is it an id, or an amount?")


def classes_in(spec: ReadSpec, labels: Counts, decisions: Counts) -> tuple[str, ...]:
    """For a model whose classes were not named: those in the rows, sorted. Any other value is refused."""
    columns = {"decision": words_of("decision", spec, decisions), "label": words_of("label", spec, labels)}
    predicted, true = columns.values()
    for role, counts in (("decision", decisions), ("label", labels)):
        refuse_many_classes(f"The {role} column {getattr(spec, role)!r}", counts)
    if true.rows and predicted.rows and not true.rows.keys() & predicted.rows:
        raise InputError(
            f"The label column {spec.label!r} holds {listing(true.shown.values())}, but the decision column "
            f"{spec.decision!r} holds {listing(predicted.shown.values())}. Write the classes alike in both."
        )
    for role, words in columns.items():
        if strays := words.strays_beside(true if words is predicted else predicted):
            raise InputError(
                f"The {role} column {getattr(spec, role)!r} holds {words.counted(strays)}, which may be no class. "
                f"{LEAVE_OUT} If they are real, name all classes with --classes (classes = [...])."
            )
    shown = true.shown | predicted.shown
    if len(shown) < 2:
        found = f"only {listing(shown.values())}" if shown else "none"
        raise InputError(f"A multiclass model has at least two classes, but {spec.decision!r} holds {found}.")
    return tuple(shown[key] for key in sorted(shown, key=lambda key: key.zfill(20) if key.isdecimal() else key))
