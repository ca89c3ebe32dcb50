"""Settle newly read rows with the stored ones of their source.

1. A version of a file gives way whole to one that provably holds it, and to a table's snapshot.
2. A row with a key gives way to a new version of its file that holds the key again. Absence deletes nothing,
   unless `overwrite` is "replaces".
3. A prediction with no key gives way on the evidence in overwrites.py.
4. Of the rows that still share a key, one counts: see shared_keys.py.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from fairmon.config.sources import Role
from fairmon.engines.stored.base import RowStorage, among, is_listed, loose_key, timestamp
from fairmon.engines.stored.parts import Part
from fairmon.ingest.fates import Fate
from fairmon.ingest.layout import IS_OUTSIDE, content_columns
from fairmon.monitor.loading.changes import Arrivals, Loaded, Removals
from fairmon.monitor.loading.corrections import describe_undone, rank_with_corrections
from fairmon.monitor.loading.input_file import SHARED_ID, InputFile, Spans
from fairmon.monitor.loading.ledger import Ledger
from fairmon.monitor.loading.overlapping import mark_copies
from fairmon.monitor.loading.overwrites import (
    compare_files,
    compare_versions,
    folder_of,
    holds_same_rows,
    is_in_partition,
)
from fairmon.monitor.loading.shared_keys import SharedKeys
from fairmon.monitor.loading.unstored import Tally, discount_held_again, expire_again, forget_unstored, with_repeats
from fairmon.sql import query
from fairmon.store.private import Store


class Merge:
    """`plan` finds what would leave and changes nothing. `apply` does it."""

    def __init__(self, store: Store, rows: RowStorage, ledger: Ledger, role: Role, arrivals: Arrivals) -> None:
        self.store, self.rows, self.ledger, self.role, self.arrivals = store, rows, ledger, role, arrivals
        self.feed, self.keys = rows.monitor.feeds[role], SharedKeys(rows, role, ledger.join_key(role))
        self.has_keys = role != "predictions" or bool(rows.monitor.id)
        self.removals = Removals(whole=set(arrivals.dropped))
        self.contested: set[int] = set()  # the files that share keys with the arrivals
        self.shared_ids: Counter[tuple[int, int]] = Counter()
        self.notes: list[str] = []
        self._updated: list[Tally] = []  # a query's rows that give way to later ones, and stay in the account

    def plan(self) -> None:
        self.ledger.register(self.rows)
        self._drop_copies_and_replaced_versions()
        if self.role == "predictions":
            self._compare_by_time()
        if self.has_keys:
            self._compare_by_key()
        if self.feed.overwrite == "replaces" and not self.removals.unproved <= self.removals.whole:
            self.arrivals.dropped |= self.removals.unproved
            self.removals = Removals(whole=set(self.arrivals.dropped))
            self.plan()

    def apply(self, loaded: Loaded) -> dict[InputFile, int]:
        """The result is how many rows left each file."""
        rows, arrivals, removals, related = self.rows, self.arrivals, self.removals, set(self.contested)
        if self.has_keys and (removals.whole or removals.partly) and self.ledger.has_outranked_rows(self.role):
            related |= self.keys.files_asked() & {f.file_id for f in self.ledger.live() if f.has_outranked_rows}
        if not loaded.is_first:
            stale = loaded.relabelled_windows if self.role == "labels" else loaded.stale_windows
            stale |= self._stale_windows(related)
        elif self.role == "predictions":
            loaded.stale_windows |= rows.windows_of(rows.table(self.role))
        self._settle_unstored_rows()
        n_deleted = rows.delete(self.role, removals.condition) if removals.whole or removals.partly else Counter()
        lost = {file: n_deleted[file.file_id] for file in self.ledger.files if file.file_id in n_deleted}
        for file in {*removals.whole, *lost}:
            file.n_stored -= lost.get(file, 0)
            file.status = "rotated" if file.n_stored else "replaced"
        for file in removals.unproved:
            file.may_be_replaced = self.feed.overwrite == "auto" and file.n_stored > 0
        altered = [*arrivals.files, *removals.whole, *lost]
        loaded.files += arrivals.files
        loaded.altered |= {file.file_id for file in altered}
        loaded.sharing_keys |= related
        if self.role == "predictions" and not self.feed.cursor:
            mark_copies(self.store, rows, self.ledger, [*altered, *arrivals.deleted_or_restored], loaded)
        return lost

    @property
    def _is_whole_pull(self) -> bool:
        """Whether a query with a cursor was read from its start again."""
        pulls = self.arrivals.previous.items() if self.feed.cursor else ()
        return any((old.reading, old.signature) != (new.reading, new.signature) for new, old in pulls)

    def _settle_unstored_rows(self) -> None:
        arrived = set(self.arrivals.files)
        gone = [file for file in self.ledger.files if file.source == self.role and file.is_gone and file not in arrived]
        if self.role != "predictions":
            for new, old in (self.arrivals.previous | self.arrivals.grown).items():
                expire_again(self.store, self.rows, old, new, has_grown=new in self.arrivals.grown)
        forget_unstored(self.store, self.arrivals.dropped)
        if self._is_whole_pull:
            forget_unstored(self.store, gone, f"fate IN ('{Fate.REPEAT}', '{Fate.SUPERSEDED}')")
        if not self.has_keys:
            # Its repeats do not stay, so they leave the account. They are counted again if the file comes back.
            deleted = [file for file in self.arrivals.deleted_or_restored if file.is_deleted]
            for file in with_repeats(self.store, deleted):
                file.is_counted = False
            forget_unstored(self.store, deleted, f"fate = '{Fate.REPEAT}'")
        discount_held_again(self.store, self.rows, gone, self.arrivals.files, self.removals)
        self.store.write("unstored_rows", self._updated)

    def _gone(self) -> list[InputFile]:
        return [file for file in self.ledger.live(self.role) if file.is_gone and file not in self.removals.whole]

    def _drop_copies_and_replaced_versions(self) -> None:
        arrivals, gone, replaces = self.arrivals, self._gone(), self.feed.overwrite == "replaces"
        if not self.feed.cursor:
            present = {file.sha256: file for file in self.ledger.live(self.role) if not file.is_gone}
            # Under another partition's name, the same bytes are other rows.
            copies = ((old, present[old.sha256]) for old in gone if old.sha256 in present)
            arrivals.dropped |= {
                old for old, new in copies if old.path == new.path or old.first_row == new.first_row != ""
            }
        for new, old in arrivals.previous.items():
            if replaces and (self._is_whole_pull or not self.feed.cursor):
                arrivals.dropped |= {file for file in gone if file.path == new.path} if self.feed.cursor else {old}
            elif not old.n_stored:
                self.removals.whole.add(old)
            elif self.feed.cursor and old.reading != new.reading and new.first_time:
                # Another query may leave rows out on purpose. Those from before its first row may have been purged.
                for file in (file for file in gone if file.path == new.path):
                    self.removals.add(file, f"time >= {timestamp(new.first_time)}")
        if replaces:
            arrivals.dropped |= {file for file in gone if file.may_be_replaced}
        self.removals.whole |= arrivals.dropped

    def _compare_by_time(self) -> None:
        if self.feed.cursor or self.feed.overwrite == "adds":
            return
        arrivals, gone = self.arrivals, [file for file in self._gone() if file.n_stored]
        versions = _grouped(gone, lambda file: file.path)
        for new in arrivals.previous:
            earlier = [old for old in versions[new.path] if old.file_id < new.file_id and old.overlaps(new)]
            # Under other settings, the ids may be those of another column.
            if earlier := [old for old in earlier if not self.has_keys or old.reading != new.reading]:
                compare_versions(self.rows, earlier, new, self.removals)
        if self.has_keys:
            return
        just_read, just_deleted = (
            [file for file in arrivals.files if not file.is_gone],
            set(arrivals.deleted_or_restored),
        )
        deleted, newer = [], set()
        present, arrived = Spans(f for f in self.ledger.live(self.role) if not f.is_gone), Spans(just_read)
        for old in (file for file in gone if file not in self.removals.whole):
            candidates = (present if old in just_deleted else arrived).overlapping(old)
            if others := {f for f in candidates if f.file_id > old.file_id and f.path != old.path}:
                deleted.append(old)
                newer |= others
        if deleted:
            compare_files(self.rows, deleted, list(newer), self.removals)

    def _compare_by_key(self) -> None:
        arrivals, removals, keys = self.arrivals, self.removals, self.keys
        asking = list(arrivals.files)
        if self.ledger.has_outranked_rows(self.role):
            asking += [*arrivals.deleted_or_restored, *removals.whole, *removals.partly]
            asking += () if self.feed.cursor else arrivals.previous.values()
        is_everything = set(asking) >= set(self.ledger.live(self.role))
        remaining = f"NOT {among(file.file_id for file in removals.whole)}"
        if asking:
            self.contested = keys.find("true" if is_everything else among(f.file_id for f in asking), remaining)
        paths = {file.path for file in arrivals.files}
        versions = [f for f in self.ledger.live(self.role) if f.path in paths and f.file_id in self.contested]
        n_reissued: Counter[int] = Counter()
        if any(file.is_gone for file in versions):
            reissued = keys.keep_reissued([f.file_id for f in versions], [f.file_id for f in arrivals.files])
            for file_id, fate, n_rows in reissued:
                n_reissued[file_id] += n_rows
                if fate and not self._is_whole_pull:
                    self._updated.append(Tally(self.role, file_id, fate, "", n_rows))
        for old in (file for file in versions if n_reissued[file.file_id]):
            removals.add(old, is_listed("reissued_rows"))
        for new, old in arrivals.previous.items():
            if old not in removals.whole:
                self._settle_absent_rows(old, new, n_reissued[old.file_id])
        if self.contested:
            rank_with_corrections(keys, self.ledger, arrivals, self.contested, f"NOT {removals.condition}")
            self.notes = describe_undone(keys, self.ledger, arrivals)
            self.shared_ids = keys.count_shared_ids() if self.role == "predictions" else Counter()
            self._drop_outranked_files()
        if self.role == "predictions" and (deleted := [f for f in arrivals.deleted_or_restored if f.is_gone]):
            beside = _grouped(filter(is_in_partition, arrivals.files), folder_of)
            spans = {folder: Spans(files) for folder, files in beside.items()}
            removals.unproved |= {f for f in deleted if folder_of(f) in spans and spans[folder_of(f)].overlapping(f)}

    def _settle_absent_rows(self, old: InputFile, new: InputFile, n_reissued: int) -> None:
        """They stay, but for those that the new version could not have named."""
        key, removals = self.keys.key, self.removals
        if self.feed.cursor:
            if old.stored_fates[Fate.REJECTED]:
                newer = f"SELECT 1 FROM {self.rows.table(self.role)} AS n WHERE n.file_id = {new.file_id} AND"
                is_met_again = f"cursor_value IS NULL OR EXISTS ({newer} n.cursor_value = stored.cursor_value)"
                is_mended = f"EXISTS ({newer} n.time = stored.time AND n.score = stored.score)"
                removals.add(old, f"({key} IS NULL AND ({is_met_again} OR {is_mended}))")
            return
        if n_reissued == old.n_stored:
            return
        is_renumbered = not n_reissued and old.overlaps(new) and holds_same_rows(self.rows, old, new)
        if is_renumbered or self._is_respelled(old, new):
            removals.whole.add(old)
            return
        if n_reissued or old.first_row == new.first_row:
            since = f" AND NOT coalesce(time < {timestamp(new.first_time)}, false)" if new.first_time else ""
            removals.add(old, f"(({key} IS NULL OR (fault IS NOT NULL AND NOT {IS_OUTSIDE})){since})")
        if n_reissued or _lies_within(new, old):
            removals.unproved.add(old)

    def _is_respelled(self, old: InputFile, new: InputFile) -> bool:
        """Whether the new version holds all the old one's rows, with ids written anew, as 7 for 007."""
        if new.n_stored < old.n_stored or not old.n_stored:
            return False
        table, key = self.rows.table(self.role), self.keys.key
        loose = f"SELECT {loose_key(key)} AS loose, time FROM {table} WHERE {key} IS NOT NULL AND file_id ="
        sql = f"SELECT count(*) FROM ({loose} {old.file_id}) AS a SEMI JOIN ({loose} {new.file_id}) AS b"
        ((n_found,),) = self.rows.tuples(f"{sql} ON a.loose = b.loose AND (a.time IS NOT DISTINCT FROM b.time)")
        return bool(n_found == old.n_stored)

    def _drop_outranked_files(self) -> None:
        """A deleted file leaves the account once files that exist stand in for all its rows."""
        if not (gone := {file.file_id: file for file in self._gone() if file.file_id in self.contested}):
            return
        present = f"winner NOT IN ({', '.join(map(str, gone))})"
        outranked = f"{self.keys.outranked} WHERE {among(gone)} AND {present} AND fate <> '{SHARED_ID}'"
        outranked += " AND NOT coalesce(fills_blank, false)"
        outside = f"{self.rows.table(self.role)} SEMI JOIN shared_keys USING ({self.keys.columns})"
        outside += f" WHERE {IS_OUTSIDE} AND {among(k for k, file in gone.items() if file.is_deleted)}"
        covered = f"(SELECT file_id FROM {outranked} UNION ALL SELECT file_id FROM {outside}) AS covered"
        for file_id, n_rows in self.rows.tuples(f"SELECT file_id, count(*) FROM {covered} GROUP BY file_id"):
            if n_rows == gone[file_id].n_stored:
                self.removals.whole.add(gone[file_id])
            elif 2 * n_rows > gone[file_id].n_stored:
                self.removals.unproved.add(gone[file_id])

    def _stale_windows(self, related: set[int]) -> set[Part]:
        """Those whose rows differ now. `related` are the files that may hold rivals of the rows that come or go."""
        rows, arrivals, removals, key = self.rows, self.arrivals, self.removals, self.keys.key
        predictions = rows.table("predictions")
        # Where a version takes its predecessor's rank, a row that it repeats changes nothing.
        revising = {new: old for new, old in arrivals.previous.items() if not old.is_deleted}
        revised = {*revising.values(), *(removals.partly if self.feed.cursor else ())}
        others = [file for file in (*removals.whole, *removals.partly) if file not in revised]
        whole = among(file.file_id for file in arrivals.files if file not in revising)
        changed = query(
            "changed_rows",
            rows=rows.table(self.role),
            key=key,
            content=", ".join(content_columns(rows.monitor)),
            arrives=among(file.file_id for file in revising),
            revised=among(file.file_id for file in (*revising, *revised)),
            leaves=removals.condition,
            whole=f"{whole} OR ({among(file.file_id for file in others)} AND {removals.condition})",
        )
        if self.contested:
            # A row that is left behind, or whose file is deleted, sinks in rank.
            moved = [*arrivals.deleted_or_restored, *(old for old in revised if old not in removals.whole)]
            changed += f"\nUNION ALL SELECT {key}, model_version, time, time_is_utc, fault"
            changed += f" FROM {rows.table(self.role)} AS stored SEMI JOIN shared_keys USING ({self.keys.columns})"
            changed += f" WHERE {among(file.file_id for file in moved)} AND NOT {removals.condition}"
        rows.keep("changed", changed)
        if self.role != "predictions":
            return rows.windows_of(f"{predictions} SEMI JOIN changed USING ({key})")
        rivals = f"{predictions} SEMI JOIN changed USING (id) WHERE {among(related)}"
        return rows.windows_of("changed") | (rows.windows_of(rivals) if related else set())


def _grouped(files: Iterable[InputFile], key: Callable[[InputFile], str]) -> dict[str, list[InputFile]]:
    groups = defaultdict(list)
    for file in files:
        groups[key(file)].append(file)
    return groups


def _lies_within(new: InputFile, old: InputFile) -> bool:
    """Whether most of the new version's span of time is the old one's too."""
    if not (new.first_time and new.last_time and old.last_time and old.overlaps(new)):
        return False
    return old.last_time - new.first_time >= new.last_time - old.last_time
