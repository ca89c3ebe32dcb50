"""The words in all a monitor's rows, so that every window reads labels and names groups alike."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from fairmon.config import Monitor
from fairmon.config.probabilities import is_among
from fairmon.config.read_spec import Value
from fairmon.config.sources import Role
from fairmon.engines.stored.base import RowStorage, among
from fairmon.engines.stored.current import OutcomeEncoding
from fairmon.ingest.class_words import class_places, class_strays, refuse_strays
from fairmon.ingest.layout import layout_of, stored_group
from fairmon.ingest.typed import TWO_VALUED, two_valued_roles
from fairmon.ingest.vocabulary import Counts, Vocabulary, check_group_count, outcome_strays, ranked_values, stray_words
from fairmon.monitor.loading.changes import Arrivals
from fairmon.monitor.loading.file_order import rank
from fairmon.monitor.loading.input_file import InputFile
from fairmon.monitor.loading.ledger import Ledger
from fairmon.store.private import Store
from fairmon.text import listing, plural

_CODES = {"0": 0, "1": 1}
_TREATED_MEANINGS = "meanings of treated"
# Fewer rows with one word may be mistyped.
_FEWEST_TO_SETTLE = 5


@dataclass(frozen=True)
class ValueEncodings:
    labels: OutcomeEncoding
    decisions: OutcomeEncoding
    spellings: list[dict[str, str]]
    selected: Value | None
    treated: OutcomeEncoding

    @property
    def vocabulary(self) -> Vocabulary:
        """For rows whose labels and decisions are already 0 or 1."""
        return Vocabulary(_CODES, _CODES, self.spellings, self.selected, _CODES)

    def as_text(self) -> str:
        outcomes = [words.meanings for words in (self.labels, self.decisions)]
        return json.dumps([*outcomes, *self.spellings], sort_keys=True)

    def differs_from(self, text: str) -> bool:
        """Whether a word that both know has another meaning or spelling."""
        return any(map(_differ, json.loads(text), json.loads(self.as_text())))


def _differ(old: Mapping[str, object], new: Mapping[str, object]) -> bool:
    return any(new.get(word, meaning) != meaning for word, meaning in old.items())


def save_treated_meanings(store: Store, encodings: ValueEncodings) -> bool:
    """The result is whether a word that was known before now has another meaning."""
    before, now = outcome_meanings(store)["treated"], encodings.treated.meanings
    if before != now:
        store.replace_setting(_TREATED_MEANINGS, json.dumps(now, sort_keys=True))
    return _differ(before, now)


def count_words(store: Store, rows: RowStorage, ledger: Ledger, file_ids: Collection[int]) -> None:
    """Count again the labels, decisions and group values of these files."""
    store.clear("words", among(file_ids))
    monitor, names, tallies = rows.monitor, dict[str, str](), []
    for role in monitor.feeds:
        files = [file.file_id for file in ledger.live(role) if file.file_id in file_ids]
        names |= (columns := layout_of(monitor, role).columns)
        tallies += [
            f"SELECT file_id, '{name}' AS stored, {name} AS word, count(*) AS n FROM {rows.table(role)} "
            f"WHERE {among(files)} AND {name} IS NOT NULL GROUP BY file_id, {name}"
            for name in (*two_valued_roles(monitor), *map(stored_group, monitor.attributes))
            if files and name in columns
        ]
    if tallies:
        rows.keep("counted_words", " UNION ALL ".join(tallies))
        for name, count in rows.tuples("SELECT stored, count(DISTINCT word) FROM counted_words GROUP BY stored"):
            check_group_count(f"Column {names[name]!r}", count)
        store.append("words", rows.fetch("SELECT * FROM counted_words"))


def recoded_files(
    store: Store, rows: RowStorage, ledger: Ledger, role: Role, arrivals: Arrivals
) -> dict[InputFile, str]:
    """The faults of new files that write labels or decisions in other words than the files before them."""
    monitor, faults, changing = rows.monitor, {}, {*arrivals.files, *arrivals.previous.values(), *arrivals.dropped}
    others = [file for file in ledger.live(role) if file not in changing]
    kinds = [kind for kind in two_valued_roles(monitor) if kind in layout_of(monitor, role).columns]
    # Among many classes, a new word is one more of the rest, or else a stray. It changes what no other word means.
    kinds = [kind for kind in kinds if kind == "treated" or not (monitor.against_rest or monitor.is_multiclass)]
    for kind in kinds if arrivals.files and len(others) + len(arrivals.files) > 1 else ():
        chosen = f"stored = '{kind}' AND {among(file.file_id for file in others)}"
        known = Counter(dict(store.tuples(f"SELECT word, sum(n) FROM own(words) WHERE {chosen} GROUP BY word")))
        new: dict[int, Counter[str | None]] = defaultdict(Counter)
        sql = (
            f"SELECT file_id, {kind}, count(*) FROM {rows.table(role)} WHERE {among(f.file_id for f in arrivals.files)}"
        )
        for file_id, word, n in rows.tuples(f"{sql} GROUP BY 1, 2"):
            new[file_id][word] = n
        for file in sorted(arrivals.files, key=rank):
            _, sizes, shown = ranked_values(known)
            usual = [key for key in list(shown)[:2] if sizes[key] >= _FEWEST_TO_SETTLE]
            _, own, spelled = ranked_values(new[file.file_id])
            strays = [key for key in own if key not in usual and key != "none"]
            n_stray = sum(own[key] for key in strays)
            if len(usual) == 2 and n_stray > max(_FEWEST_TO_SETTLE, monitor.max_rejected_share * own.total()):
                faults[file] = (
                    f"{file.path}: {plural(n_stray, 'row')} have {listing([spelled[key] for key in strays], most=5)} "
                    f"as the {kind}, where earlier files have {listing([shown[key] for key in usual])}. Use the same "
                    "two words in all files."
                )
            else:
                known.update(new[file.file_id])
    return faults


def forget_words(store: Store, rows: RowStorage, ledger: Ledger, file_ids: Collection[int]) -> None:
    """After rows were erased from these files. A stray cell can hold anything, such as a name."""
    count_words(store, rows, ledger, file_ids)
    if text := store.setting("meanings"):
        left = {word for (word,) in store.tuples("SELECT DISTINCT word FROM own(words)")}
        labels, decisions, *spellings = json.loads(text)
        outcomes = [{word: value for word, value in known.items() if word in left} for known in (labels, decisions)]
        store.replace_setting("meanings", json.dumps([*outcomes, *spellings], sort_keys=True))
        if treated := outcome_meanings(store)["treated"]:
            kept = {word: value for word, value in treated.items() if word in left}
            store.replace_setting(_TREATED_MEANINGS, json.dumps(kept, sort_keys=True))


def outcome_meanings(store: Store) -> dict[str, dict[str, int | None]]:
    """What each word of a two-valued column meant when the windows were last computed. A stray means None."""
    labels, decisions, *_ = json.loads(store.setting("meanings") or "[{}, {}]")
    return {"label": labels, "decision": decisions, "treated": json.loads(store.setting(_TREATED_MEANINGS) or "{}")}


def save_unknown_groups(store: Store, monitor: Monitor, encodings: ValueEncodings) -> None:
    unknown = [
        {"attribute": attribute, "value": value}
        for attribute, spellings in zip(monitor.attributes, encodings.spellings, strict=True)
        for value in sorted(spellings.values())
        if value in monitor.unknown_values and attribute in monitor.groups
    ]
    store.clear("unknown_groups")
    store.write("unknown_groups", unknown)


def learn_encodings(store: Store, monitor: Monitor, ledger: Ledger) -> ValueEncodings:
    # A file that was delivered twice has one vote.
    voters = {(file.source, file.sha256): file for file in ledger.live() if file.source in monitor.feeds}
    copies = among(file.file_id for file in ledger.live() if voters.get((file.source, file.sha256)) is not file)
    counts: dict[str, Counter[str | None]] = defaultdict(Counter)
    votes = f"coalesce(sum(n) FILTER (NOT {copies}), 0)"
    sql = f"SELECT stored, word, {votes} FROM own(words) GROUP BY ALL"
    for stored, word, n in store.tuples(sql):
        counts[stored][word] = n
    encodings = encodings_of(monitor, counts)
    if store.value("SELECT bool_or(expired) FROM own(window_totals)"):
        # Windows whose rows are gone cannot be renamed.
        kept = json.loads(store.setting("meanings") or "[]")[2:] + [{}] * len(encodings.spellings)
        return replace(encodings, spellings=[new | old for new, old in zip(encodings.spellings, kept, strict=False)])
    return encodings


def _no_classes(role: str, monitor: Monitor, counts: Counts) -> frozenset[str]:
    """Their rows are rejected. A column that names no class at all is written in other words, and is refused."""
    strays = class_strays(monitor, counts)
    if not class_places(monitor, counts) and sum(counts[word] for word in strays) >= _FEWEST_TO_SETTLE:
        refuse_strays(role, monitor, counts)
    return strays


def encodings_of(monitor: Monitor, counts: Mapping[str, Counts]) -> ValueEncodings:
    """`counts` has, for each stored column, how many rows hold each text."""
    label, decision, treated = (counts.get(name, {}) if getattr(monitor, name) else {} for name in TWO_VALUED)
    stray_labels = outcome_strays("label", monitor, label)
    stray_decisions = outcome_strays("decision", monitor, decision)
    if monitor.is_multiclass:
        stray_labels, stray_decisions = _no_classes("label", monitor, label), _no_classes("decision", monitor, decision)
    stray_treated = stray_words(treated, monitor.treated_value)
    vocabulary = Vocabulary.learn(
        monitor,
        {word: n for word, n in label.items() if word not in stray_labels},
        {word: n for word, n in decision.items() if word not in stray_decisions},
        [counts.get(stored_group(name), {}) for name in monitor.attributes],
        treated={word: n for word, n in treated.items() if word not in stray_treated},
    )
    if all(
        each or is_among(monitor.estimated, [name])
        for name, each in zip(monitor.attributes, vocabulary.spellings, strict=True)
    ):
        vocabulary.check_reference(monitor)
    labels = OutcomeEncoding(vocabulary.labels, stray_labels)
    decisions = OutcomeEncoding(vocabulary.decisions if monitor.decision else {}, stray_decisions)
    treatments = OutcomeEncoding(vocabulary.treated, stray_treated)
    return ValueEncodings(labels, decisions, vocabulary.spellings, vocabulary.selected, treatments)
