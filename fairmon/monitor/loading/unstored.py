"""Rows that were read and are only counted: outside `where`, erased, expired, or displaced by a later row.

A newer file may hold some of them again, and they must count once. So they are counted by a mark that says little
about them: the hour of a prediction, or the digest of an erased key (see ingest/layout.py).
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from fairmon.config.sources import Role
from fairmon.engines.stored.base import RowStorage, among, timestamp
from fairmon.ingest.fates import Fate
from fairmon.ingest.layout import HOUR_MARK, IS_OUTSIDE
from fairmon.monitor.loading.changes import Removals
from fairmon.monitor.loading.input_file import InputFile
from fairmon.store.private import Store, mark_lingering


@dataclass
class Tally:
    """A row of the table `unstored_rows`."""

    source: Role
    file_id: int
    fate: str
    mark: str
    n: int


def unstore(store: Store, rows: RowStorage, role: Role, condition: str, fate: Fate, mark: str) -> Counter[int]:
    """Delete rows, and keep their count under `mark`, which is SQL. The result is how many each file lost."""
    its_fate = f"CASE WHEN {IS_OUTSIDE} THEN '{Fate.OUTSIDE_WHERE}' ELSE '{fate}' END"
    sql = f"SELECT file_id, {its_fate}, {mark}, count(*) FROM {rows.table(role)} AS stored WHERE {condition}"
    if not (tallies := [Tally(role, *row) for row in rows.tuples(f"{sql} GROUP BY 1, 2, 3")]):
        return Counter()
    store.write("unstored_rows", tallies)
    if fate != Fate.REPEAT:
        mark_lingering(store)
    return rows.delete(role, f"{among({tally.file_id for tally in tallies})} AND ({condition})")


def is_unneeded(store: Store, rows: RowStorage, key: str) -> str:
    """SQL for a row of a joined source, called `stored`, that has no prediction within the retention."""
    last = store.value("SELECT max(window_start) FROM own(window_totals) WHERE expired")
    is_kept = f"coalesce({rows.window_start} > {timestamp(last)}, true)" if last else "true"
    kept = f"SELECT {key} FROM {rows.table('predictions')} WHERE {is_kept}"
    return f"NOT EXISTS (SELECT 1 FROM ({kept}) AS kept WHERE kept.{key} = stored.{key})"


def expire_again(store: Store, rows: RowStorage, old: InputFile, new: InputFile, *, has_grown: bool) -> None:
    """Delete the rows of a joined source that expired from `old` and are back in its new version.

    They look like rows that have come before their predictions. Their place or their exact number tells them apart.
    """
    sql = f"SELECT sum(n) FROM own(unstored_rows) WHERE file_id = {old.file_id} AND fate = '{Fate.EXPIRED}'"
    if not (n_expired := store.value(sql)):
        return
    table = rows.table(new.source)
    is_unseen = (
        f"NOT EXISTS (SELECT 1 FROM {table} AS seen WHERE seen.file_id <> {new.file_id} AND seen.id = stored.id)"
    )
    is_back = f"file_id = {new.file_id} AND id IS NOT NULL AND {is_unseen} AND {is_unneeded(store, rows, 'id')}"
    if has_grown:
        is_back += f" AND row_number <= {old.n_read}"
    if has_grown or rows.tuples(f"SELECT count(*) FROM {table} AS stored WHERE {is_back}") == [(n_expired,)]:
        unstore(store, rows, new.source, is_back, Fate.EXPIRED, "''")


def forget_unstored(store: Store, files: Collection[InputFile], condition: str = "true") -> None:
    if files:
        store.clear("unstored_rows", f"{among(file.file_id for file in files)} AND {condition}")


def with_repeats(store: Store, files: Collection[InputFile]) -> list[InputFile]:
    """Those of the files that gave up rows as repeats."""
    sql = f"SELECT DISTINCT file_id FROM own(unstored_rows) WHERE fate = '{Fate.REPEAT}'"
    file_ids = {file_id for (file_id,) in store.tuples(sql)} if files else set()
    return [file for file in files if file.file_id in file_ids]


def discount_held_again(
    store: Store, rows: RowStorage, gone: Collection[InputFile], arrived: Collection[InputFile], removals: Removals
) -> None:
    """Take from the counts of gone files the rows that newly arrived ones hold again. Call it before any rows leave."""
    if not gone or not (earlier := _tallies_by_file(store, gone)):
        return
    role = next(iter(gone)).source
    is_pull = bool(rows.monitor.feeds[role].cursor)
    newer = _NewRows(store, rows, role, arrived, removals)
    for old in sorted(earlier, key=lambda file: file.file_id, reverse=True):
        shared = {tally.mark for tally in earlier[old]} & newer.unexplained.keys()
        # A log and its rotated copy share the hour of the rotation, and no row.
        is_alike = len(shared) > 1 or role != "predictions" or old.first_row in newer.first_rows
        if old.is_deleted and old in removals.whole and not shared:
            forget_unstored(store, [old])  # an earlier run read the file that took its place
        elif old.file_id in newer.displaced or is_pull or (is_alike and not old.n_stored):
            is_replaced = old in removals.whole or not (rows.monitor.id or role != "predictions")
            for tally in earlier[old]:
                newer.take_same_fate(tally)
            for tally in earlier[old]:
                newer.take_any_fate(tally)
                if role == "predictions" and not is_pull and (not tally.mark or (is_replaced and newer.spans(tally))):
                    tally.n = 0
            forget_unstored(store, [old])
            store.write("unstored_rows", [tally for tally in earlier[old] if tally.n])


class _NewRows:
    """The rows of newly arrived files that are not the stored rows again. Each can stand for one unstored row."""

    def __init__(
        self, store: Store, rows: RowStorage, role: Role, arrived: Collection[InputFile], removals: Removals
    ) -> None:
        self.first_rows = {file.first_row for file in arrived if file.first_row}
        self.displaced: set[int] = set()  # the files that lose stored rows
        self.unexplained, self._by_fate = Counter[str](), Counter[tuple[str, str]]()
        for tally in (tally for tallies in _tallies_by_file(store, arrived).values() for tally in tallies):
            self._count(tally.mark, tally.fate, tally.n)
        arrives, mark = among(file.file_id for file in arrived), HOUR_MARK
        if role != "predictions":
            mark = f"CASE WHEN id IS NULL OR {is_unneeded(store, rows, 'id')} THEN '' END"
        moving = f"{rows.table(role)} AS stored WHERE {arrives} OR {removals.condition}"
        sql = f"SELECT file_id, {arrives} AS arrives, {mark} AS mark, {IS_OUTSIDE} AS is_outside FROM {moving}"
        for file_id, is_new, its_mark, is_outside, n in rows.tuples(
            f"SELECT *, count(*) FROM ({sql}) AS moving GROUP BY file_id, arrives, mark, is_outside"
        ):
            self.displaced |= set() if is_new else {file_id}
            if its_mark is not None:
                self._count(its_mark, Fate.OUTSIDE_WHERE if is_outside else Fate.EXPIRED, n if is_new else -n)
        hours = sorted(filter(None, self.unexplained))
        self._span = (hours[0], hours[-1]) if hours else ("", "")

    def spans(self, tally: Tally) -> bool:
        return self._span[0] < tally.mark < self._span[1]

    def take_same_fate(self, tally: Tally) -> None:
        self._take(tally, self._by_fate[tally.mark, tally.fate])

    def take_any_fate(self, tally: Tally) -> None:
        """A row may have been corrected or erased since."""
        if tally.mark or tally.fate not in (Fate.REPEAT, Fate.SUPERSEDED):
            self._take(tally, tally.n)

    def _count(self, mark: str, fate: str, n: int) -> None:
        self.unexplained[mark] += n
        self._by_fate[mark, fate] += n

    def _take(self, tally: Tally, most: int) -> None:
        if (n := min(tally.n, most, self.unexplained[tally.mark])) > 0:
            tally.n -= n
            self._count(tally.mark, tally.fate, -n)


def _tallies_by_file(store: Store, files: Iterable[InputFile]) -> dict[InputFile, list[Tally]]:
    by_id, found = {file.file_id: file for file in files}, defaultdict(list)
    for tally in store.read(Tally, "unstored_rows", f"WHERE {among(by_id)}"):
        found[by_id[tally.file_id]].append(tally)
    return found
