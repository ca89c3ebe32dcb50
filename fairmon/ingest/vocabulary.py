"""What the words in label, decision and group columns mean."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from math import sqrt

from fairmon.config.classes import AuditedClass
from fairmon.config.list_values import tidy_list
from fairmon.config.options import AuditSpec
from fairmon.config.read_spec import ReadSpec, Value
from fairmon.config.spelling import class_key, value_key
from fairmon.errors import InputError, nearest, suggestion
from fairmon.ingest.amounts import USE_REGRESSION, look_like_amounts, refuse_flag_as_amount
from fairmon.ingest.class_words import (
    LEAVE_OUT,
    class_places,
    classes_in,
    offer_classes,
    refuse_many_classes,
    refuse_strays,
    slips_among,
    words_of,
)
from fairmon.ingest.class_words import Counts as Counts
from fairmon.ingest.numbers import MISSING_WORDS
from fairmon.metrics.arrays import Ints
from fairmon.text import listing, plural

MAX_CELLS = 10_000
_MOST_STRAY_SHARE = 0.25
_CLEAR_Z = 4

_TRUTH = dict.fromkeys(("true", "t", "yes", "y"), "1") | dict.fromkeys(("false", "f", "no", "n"), "0")


@dataclass(frozen=True)
class Vocabulary:
    """For a multiclass model, labels and decisions are places among `classes`, and `of_class` makes them 0 or 1."""

    labels: dict[str, int]  # text as written, with "" for an empty cell: 0 or 1. Text that means neither is left out.
    decisions: dict[str, int]
    spellings: list[dict[str, str]]  # for each attribute, value_key: the commonest spelling
    selected: Value | None = None  # the decision that counts as 1, whether it was named or follows from `positive`
    treated: dict[str, int] = field(default_factory=dict)  # text that is left out, such as a blank, means untreated
    classes: tuple[str, ...] = ()

    @classmethod
    def learn(
        cls,
        spec: ReadSpec,
        labels: Counts,
        decisions: Counts,
        groups: list[Counts],
        blank_label: int | None = None,
        treated: Counts | None = None,
    ) -> "Vocabulary":
        spellings = [_spellings(name, counts) for name, counts in zip(spec.attributes, groups, strict=True)]
        if spec.is_multiclass:
            return cls._of_classes(spec, labels, decisions, spellings)
        selected = spec.selected
        if selected is None and spec.positive is not None and _is_coded_alike(spec.positive, labels, decisions):
            selected = spec.positive
        if spec.decision and spec.missing_decision is None:
            _refuse_value_or_blank("decision", spec.decision, decisions)
        if not (spec.label or spec.against_rest):
            column = f"The decision column {spec.decision!r}"
            refuse_many_strays(column, decisions, 0, spec.positive, may_be_classes=True)
        read = partial(_against_rest, spec) if spec.against_rest else _two_valued
        return cls(
            labels=read(f"label column {spec.label!r}", labels, spec.positive, "positive", blank_label),
            decisions=read(
                f"decision column {spec.decision!r}", decisions, selected, "selected", spec.missing_decision
            ),
            spellings=spellings,
            selected=selected,
            treated=_two_valued(f"treated column {spec.treated!r}", treated, spec.treated_value, "treated_value", None)
            if treated
            else {},
        )

    @classmethod
    def _of_classes(
        cls, spec: ReadSpec, labels: Counts, decisions: Counts, spellings: list[dict[str, str]]
    ) -> "Vocabulary":
        """With no decision column, a row's decision is written as the place of its likeliest class."""
        if not spec.classes:
            spec = replace(spec, classes=classes_in(spec, labels, decisions))
        refuse_strays("label", spec, labels)
        refuse_strays("decision", spec, decisions)
        decided = class_places(spec, decisions) if spec.decision else {str(k): k for k in range(len(spec.classes))}
        return cls(class_places(spec, labels), decided, spellings, classes=spec.classes)

    def of_class(self, audited: AuditedClass) -> "Vocabulary":
        labels, decisions = (
            {text: int(place in audited.members) for text, place in places.items()}
            for places in (self.labels, self.decisions)
        )
        return Vocabulary(labels, decisions, self.spellings)

    def of_codes(self) -> "Vocabulary":
        """For labels and decisions that are 0 or 1 already."""
        return Vocabulary({"0": 0, "1": 1}, {"0": 0, "1": 1}, self.spellings)

    @classmethod
    def of_input(
        cls,
        name: str,
        spec: ReadSpec,
        labels: Counts,
        decisions: Counts,
        groups: list[Counts],
        treated: Counts | None = None,
    ) -> "Vocabulary":
        """For an input that is read once. Unlike a monitor's, it is whole: no label or group value is yet to come."""
        if spec.is_regression:
            refuse_flag_as_amount(spec, labels)
            labels = {}
        # Labels that are all 0 so far are those of a rare event. Any other lone value lists the events alone.
        is_rare_event = set(two_valued_keys(labels).values()) == {"0"}
        if spec.label and spec.missing_label is None and not (is_rare_event or spec.is_multiclass):
            _refuse_value_or_blank("label", spec.label, labels)
        if treated and spec.treated_value is not None:
            _refuse_another_mark(spec, treated)
        vocabulary = cls.learn(spec, labels, decisions if spec.decision else {}, groups, spec.missing_label, treated)
        for attribute, spellings in zip(spec.attributes, vocabulary.spellings, strict=True):
            if not spellings and attribute not in spec.unrecorded:
                raise InputError(f"{name}: the group column {attribute!r} is empty in every row.")
        if isinstance(spec, AuditSpec):
            vocabulary.check_reference(spec)
        return vocabulary

    def describe_unknown(self, spec: ReadSpec) -> list[str]:
        return spec.unknown_values.describe(spec.groups, (each.values() for each in self.spellings[: len(spec.groups)]))

    def check_direction(self, spec: ReadSpec, state_rows: Ints) -> None:
        """Refuse to let `positive = 0` reverse decisions that the rows show were not coded as the labels are.

        `state_rows` counts the rows by 2 * label + decision.
        """
        if spec.selected is not None or self.selected is None or outcome_key(self.selected) != "0" or not spec.label:
            return
        tn, fp, fn, tp = map(float, state_rows[:4])
        margins = (tn + fp) * (fn + tp) * (tn + fn) * (fp + tp)
        z = (tn * tp - fp * fn) * sqrt((tn + fp + fn + tp) / margins) if margins else 0
        has_lost_labels = spec.labels_for_decision is not None and not tn + fp + fn + tp
        if z < -_CLEAR_Z or has_lost_labels:
            raise InputError(
                f"positive is {spec.positive!r}, but the rows where {spec.decision!r} is {spec.positive!r} do not seem "
                "to be those that predict it. Say which decision counts as 1 with --selected (selected = 1 or 0)."
            )

    def spelled(self, attribute: int, text: str | None) -> str | None:
        return self.spellings[attribute].get(value_key(text))

    def check_reference(self, spec: AuditSpec) -> None:
        for attribute, value in spec.reference.items():
            if spec.estimated and attribute == spec.estimated.name:
                continue
            spellings = self.spellings[spec.attributes.index(attribute)]
            if value_key(value) not in spellings:
                choices = suggestion(str(value), spellings.values())
                raise InputError(f"reference: no row has {attribute}={value}. {choices}")
            if value in spec.unknown_values:
                raise InputError(
                    f"reference: {value!r} is taken as unknown. If it is a real group, list it in `known`."
                )


def describe_labels(spec: ReadSpec, vocabulary: Vocabulary) -> list[str]:
    """How labels were read, where that is not as they are written."""
    sentences = []
    if spec.label and spec.against_rest:
        zeros = sorted(text.strip() for text, label in vocabulary.labels.items() if not label)
        rest = {class_key(text): text for text in zeros if text}.values()
        named = f": {listing(rest, most=12)}" if rest else ""
        sentences.append(f"The label is 1 when {spec.label} is {spec.positive!r}, and 0 for every other class{named}.")
    elif spec.label and spec.positive is not None and outcome_key(spec.positive) == "0":
        of_score = f", and a high {spec.score} is taken to predict that" if spec.score else ""
        sentences.append(f"The label is 1 when {spec.label} is {spec.positive!r}{of_score}.")
    if spec.score_of == "predicted":
        sentences.append(f"{spec.score} is the confidence in the decision, so 1 minus it is used where that is 0.")
    if spec.missing_label is not None:
        sentences.append(f"A blank {spec.label} is label {spec.missing_label}.")
    return sentences


def outcome_key(text: object) -> str:
    key = class_key(text)
    return _TRUTH.get(key, key)


def two_valued_keys(counts: Counts) -> dict[str, str]:
    keys = {text: outcome_key(text) for text in counts if text is not None}
    # "None" is an outcome when the column has just one other word, as in None and Fraud.
    present = {key for key in keys.values() if key not in MISSING_WORDS}
    none_is_outcome = len(present) == 1 and not present <= {"0", "1"}
    return {text: key for text, key in keys.items() if key in present or (none_is_outcome and key == "none")}


def ranked_values(counts: Counts) -> tuple[dict[str, str], Counter[str], dict[str, str]]:
    """Each text's key, each key's rows, and each key's commonest spelling, commonest first."""
    keys = two_valued_keys(counts)
    rows: Counter[str] = Counter()
    spelling: dict[str, str] = {}
    for text in sorted(keys, key=lambda text: (-counts[text], text)):
        rows[keys[text]] += counts[text]
        spelling.setdefault(keys[text], text.strip())
    return keys, rows, {key: spelling[key] for key, _ in rows.most_common()}


def stray_words(counts: Counts, one: Value | None) -> frozenset[str]:
    """The texts that are neither of a column's two values, nor a word for none."""
    keys, _, shown = ranked_values(counts)
    ranked = list(shown)
    if one is not None and outcome_key(one) in ranked:
        usual = sorted(ranked, key=lambda key: key != outcome_key(one))[:2]
    elif one is None and ranked and (ranked[0] in ("0", "1") or {"0", "1"} <= set(ranked)):
        usual = ["0", "1"]
    else:
        # Until the named value turns up, a second word may be a mistyped form of it.
        usual = ranked[:2]
    return frozenset(text for text, key in keys.items() if key not in usual)


def outcome_strays(role: str, spec: ReadSpec, counts: Counts) -> frozenset[str]:
    """As `stray_words`, for labels or decisions, which under `against_rest` may have many values."""
    if spec.against_rest:
        return slips_among(role, spec, counts)
    return stray_words(counts, spec.positive if role == "label" else spec.selected)


def refuse_many_strays(
    column: str,
    counts: Counts,
    share: float = _MOST_STRAY_SHARE,
    one: Value | None = None,
    *,
    may_be_classes: bool = False,
) -> None:
    """A few stray values are bad rows. Many mean that the column is not what it was taken for."""
    keys, rows, shown = ranked_values(counts)
    extra = {keys[text] for text in stray_words(counts, None)}
    n_stray = sum(rows[key] for key in extra)
    if len(shown) > 2 and n_stray > share * max(rows.total(), 100):
        offer = offer_classes(counts, stray_words(counts, one), one) if may_be_classes else ""
        if look_like_amounts(shown.values()) and not (offer and one is not None):
            examples, advice = listing(list(shown.values())[:3]), f"{USE_REGRESSION} {offer}".strip()
            raise InputError(f"{column} must hold two values, but it has many numbers, such as {examples}. {advice}")
        raise InputError(
            f"{column} must hold two values, but beside {listing(v for k, v in shown.items() if k not in extra)} it "
            f"has {listing((v for k, v in shown.items() if k in extra), most=5)} in {plural(n_stray, 'row')}. "
            f"{offer if offer and one is not None else f'{LEAVE_OUT} {offer}'.strip()}"
        )


def _is_coded_alike(positive: Value, labels: Counts, decisions: Counts) -> bool:
    """Whether the positive label is also the decision that counts as 1."""
    key, decided = outcome_key(positive), set(two_valued_keys(decisions).values())
    coding = {key, *two_valued_keys(labels).values()}
    if coding == {"0"}:
        coding.add("1")
    return bool(decided) and (decided <= coding or (key in decided and key != "0"))


def _refuse_value_or_blank(role: str, column: str, counts: Counts) -> None:
    """Without its blanks, such a column would give everyone the same rate, and every check would pass."""
    keys, _, shown = ranked_values(counts)
    if len(shown) == 1 and (n_blank := sum(n for text, n in counts.items() if text not in keys)):
        raise InputError(
            f"The {role} column {column!r} holds only {listing(shown.values())} and {plural(n_blank, 'blank')}. "
            f"Say which {role} a blank stands for, 0 or 1, with --missing-{role} (missing_{role} = 0). "
            "If they stand for neither, leave their rows out with --where."
        )


def _refuse_another_mark(spec: ReadSpec, counts: Counts) -> None:
    """Among blanks, which mean untreated, a lone word marks the treated. Taken as a no, it would hide them all."""
    keys, _, shown = ranked_values(counts)
    is_mark = len(shown) == 1 and not shown.keys() & {"0", outcome_key(spec.treated_value)}
    if is_mark and any(n for text, n in counts.items() if text not in keys):
        raise InputError(
            f"treated_value: the treated column {spec.treated!r} has no {spec.treated_value!r}. It holds only "
            f"{listing(shown.values())} and blanks. Name that value, or leave treated out if nobody was treated."
        )


def _two_valued(column: str, counts: Counts, one: Value | None, option: str, blank: int | None) -> dict[str, int]:
    """Each text as 0 or 1. `one` is the value that `option` names as 1, and `blank` what a blank stands for."""
    refuse_many_strays(f"The {column}", counts, 0, one, may_be_classes=option == "positive")
    keys, _, shown = ranked_values(counts)
    ranked = list(shown)
    blanks = {} if blank is None else {text or "": int(blank) for text in ("", *counts) if text not in keys}
    if one is None and not set(ranked) <= {"0", "1"}:
        if len(ranked) == 1 and blank is not None:
            return dict.fromkeys(keys, 1 - blank) | blanks
        flag = option.replace("_", "-")
        raise InputError(
            f"The {column} holds {listing(shown.values())}. Say which counts as 1 with --{flag} ({option} = ...)."
        )
    one_key = "1" if one is None else outcome_key(one)
    # One value that is nothing like the named one is a rare outcome that has not happened yet.
    if one_key not in ranked and (len(ranked) == 2 or nearest(one_key, ranked)):
        raise InputError(f"{option}: the {column} has no {one!r}. {suggestion(str(one), shown.values())}")
    return {text: int(key == one_key) for text, key in keys.items()} | blanks


def _against_rest(
    spec: ReadSpec, column: str, counts: Counts, one: Value | None, option: str, blank: int | None
) -> dict[str, int]:
    """As `_two_valued`, where every class but `one` is 0."""
    refuse_many_classes(f"The {column}", counts)
    words = words_of("label" if option == "positive" else "decision", spec, counts)
    if slips := set(filter(words.is_slip, words.rows)):
        raise InputError(
            f"The {column} holds {words.counted(sorted(slips))}, which may be no class. {LEAVE_OUT} "
            "If one is a real class, say so with --known (known = [...])."
        )
    if one is None and len(words.rows) > 2:
        raise InputError(f"The {column} holds {listing(words.shown.values())}. Say which counts as 1 with --{option}.")
    if one is None:
        return _two_valued(column, counts, one, option, blank)
    meanings = {key: int(outcome_key(key) == outcome_key(one)) for key in words.rows}
    # A model may never predict a rare class. Decisions of 0 and 1 are more likely a flag for it.
    may_lack = option == "selected" and spec.selected is None and not meanings.keys() <= {"0", "1"}
    if not any(meanings.values()) and (nearest(str(one), meanings) or (len(meanings) > 1 and not may_lack)):
        raise InputError(f"{option}: the {column} has no {one!r}. {suggestion(str(one), words.shown.values())}")
    found = {text or "": meanings.get(class_key(text), blank) for text in ("", *counts)}
    return {text: int(meaning) for text, meaning in found.items() if meaning is not None}


def check_group_count(what: str, count: int) -> None:
    if count > MAX_CELLS:
        raise InputError(
            f"{what} gives more than {MAX_CELLS:,} groups, which is the limit. "
            "Is it an id, or a number that should be cut into bands?"
        )


def _spellings(attribute: str, counts: Counts) -> dict[str, str]:
    check_group_count(f"Column {attribute!r}", len(counts))
    tidy: Counter[str] = Counter()
    for text, count in counts.items():
        if text is not None and value_key(text):
            tidy[text.replace("\0", "").strip()] += count
    spellings: dict[str, str] = {}
    for text in sorted(tidy, key=lambda text: (-tidy[text], text)):
        spellings.setdefault(value_key(text), tidy_list(text))
    return spellings
