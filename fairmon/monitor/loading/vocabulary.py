"""The words in all a monitor's rows, so that every window reads labels and names groups alike."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from fairmon.config import Monitor
from fairmon.engines.stored.base import Rows, among
from fairmon.engines.stored.current import Words
from fairmon.ingest.layout import layout_of, stored_group
from fairmon.ingest.vocabulary import Vocabulary, check_group_count, stray_words
from fairmon.monitor.loading.ledger import Ledger
from fairmon.store.private import Store

_CODES = {"0": 0, "1": 1}


@dataclass(frozen=True)
class Meanings:
    labels: Words
    decisions: Words
    spellings: list[dict[str, str]]

    @property
    def vocabulary(self) -> Vocabulary:
        """For rows whose labels and decisions are already 0 or 1."""
        return Vocabulary(_CODES, _CODES, self.spellings)

    def as_text(self) -> str:
        outcomes = [words.values | dict.fromkeys(words.strays) for words in (self.labels, self.decisions)]
        return json.dumps([*outcomes, *self.spellings], sort_keys=True)

    def differs_from(self, text: str) -> bool:
        """Whether a word that both know has another meaning or spelling."""
        pairs = zip(json.loads(text), json.loads(self.as_text()), strict=False)
        return any(new.get(word, meaning) != meaning for old, new in pairs for word, meaning in old.items())


def count_words(store: Store, rows: Rows, ledger: Ledger, file_ids: Collection[int]) -> None:
    """Count again the labels, decisions and group values of these files."""
    store.clear("words", among(file_ids))
    monitor, names, tallies = rows.monitor, dict[str, str](), []
    for role in monitor.feeds:
        files = [file.file_id for file in ledger.live(role) if file.file_id in file_ids]
        names |= (columns := layout_of(monitor, role).columns)
        tallies += [
            f"SELECT file_id, '{name}' AS stored, {name} AS word, count(*) AS n FROM {rows.table(role)} "
            f"WHERE {among(files)} AND {name} IS NOT NULL GROUP BY file_id, {name}"
            for name in ("label", "decision", *map(stored_group, monitor.groups))
            if files and name in columns
        ]
    if tallies:
        rows.keep("counted_words", " UNION ALL ".join(tallies))
        for name, count in rows.tuples("SELECT stored, count(DISTINCT word) FROM counted_words GROUP BY stored"):
            check_group_count(f"Column {names[name]!r}", count)
        store.append("words", rows.fetch("SELECT * FROM counted_words"))


def forget_words(store: Store, rows: Rows, file_ids: Collection[int]) -> None:
    """After rows were erased from these files. A stray cell can hold anything, such as a name."""
    count_words(store, rows, Ledger(store), file_ids)
    if text := store.setting("meanings"):
        left = {row["word"] for row in store.records("SELECT DISTINCT word FROM words WHERE monitor = $monitor")}
        labels, decisions, *spellings = json.loads(text)
        outcomes = [{word: value for word, value in known.items() if word in left} for known in (labels, decisions)]
        store.replace_setting("meanings", json.dumps([*outcomes, *spellings], sort_keys=True))


def learn_meanings(store: Store, monitor: Monitor, ledger: Ledger) -> Meanings:
    # A file that was delivered twice has one vote.
    voters = {(file.source, file.sha256): file for file in ledger.live() if file.source in monitor.feeds}
    copies = among(file.file_id for file in ledger.live() if voters.get((file.source, file.sha256)) is not file)
    counts: dict[str, Counter[str | None]] = defaultdict(Counter)
    votes = f"coalesce(sum(n) FILTER (NOT {copies}), 0)"
    sql = f"SELECT stored, word, {votes} FROM words WHERE monitor = $monitor GROUP BY ALL"
    for stored, word, n in store.execute(sql).fetchall():
        counts[stored][word] = n
    label, decision = (counts[name] if getattr(monitor, name) else Counter() for name in ("label", "decision"))
    stray_labels = stray_words(label, monitor.positive)
    stray_decisions = stray_words(decision, monitor.selected)
    vocabulary = Vocabulary.learn(
        monitor,
        {word: n for word, n in label.items() if word not in stray_labels},
        {word: n for word, n in decision.items() if word not in stray_decisions},
        [counts[stored_group(name)] for name in monitor.groups],
    )
    if all(vocabulary.spellings):
        vocabulary.check_reference(monitor)
    spellings = vocabulary.spellings
    if store.records("FROM window_totals WHERE monitor = $monitor AND expired LIMIT 1"):
        # Windows whose rows are gone cannot be renamed.
        kept = json.loads(store.setting("meanings") or "[]")[2:]
        spellings = [new | old for new, old in zip(spellings, kept, strict=False)]
    return Meanings(Words(vocabulary.labels, stray_labels), Words(vocabulary.decisions, stray_decisions), spellings)
