"""Bring the stored rows up to date with the sources, and find the windows that this touches."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from fairmon.config.sources import Role
from fairmon.engines.stored.base import RowStorage, among, is_listed
from fairmon.engines.stored.parts import Part
from fairmon.errors import FairmonError, InputError
from fairmon.ingest.fates import Fate
from fairmon.ingest.layout import HOUR_MARK, refuse_absent_columns
from fairmon.ingest.reading import FileToRead, ReadResult, SourceReader
from fairmon.monitor.erased import erased_keys, remember_erased
from fairmon.monitor.loading.file_names import hide_erased_names, mask_names, mask_names_in
from fairmon.monitor.loading.file_order import date_files, rank
from fairmon.monitor.loading.input_file import InputFile
from fairmon.monitor.loading.joins import refuse_twins
from fairmon.monitor.loading.ledger import Ledger, measure_files
from fairmon.monitor.loading.lost_fields import lost_fields, remember_fields
from fairmon.monitor.loading.merge import Arrivals, Merge
from fairmon.monitor.loading.overlapping import find_repeats
from fairmon.monitor.loading.shared_keys import shared_ids_error
from fairmon.monitor.loading.survey import Survey, survey
from fairmon.monitor.loading.unstored import Tally, unstore
from fairmon.monitor.loading.upgrade import shortened_versions
from fairmon.store.private import Store
from fairmon.text import listing, plural


@dataclass
class Loaded:
    files: list[InputFile] = field(default_factory=list)  # the versions that this run read
    altered: set[int] = field(default_factory=set)  # the files that gained or lost stored rows
    related: set[int] = field(default_factory=set)  # the files that share a key with those
    touched: set[Part] = field(default_factory=set)
    faults: list[FairmonError] = field(default_factory=list)
    incomplete: set[Role] = field(default_factory=set)  # the sources that had a fault
    notes: list[str] = field(default_factory=list)


class Loader:
    def __init__(self, store: Store, rows: RowStorage, ledger: Ledger, base: Path, run_id: int, now: datetime) -> None:
        self.store, self.rows, self.ledger, self.monitor = store, rows, ledger, rows.monitor
        self.base, self.run_id, self.now = base, run_id, now
        self.loaded = Loaded()
        self._is_first = not ledger.live("predictions")

    def load(self, *, is_upgrade: bool = False) -> Loaded:
        self._is_upgrade = is_upgrade
        for role in self.monitor.feeds:
            # The predictions may have shown more ids of erased people.
            erased = erased_keys(self.store, self.monitor)
            try:
                found = survey(self.store, self.monitor, role, self.ledger, self.base, erased)
            except InputError:
                raise
            except FairmonError as error:
                self.loaded.faults.append(error)
                self.loaded.incomplete.add(role)
                continue
            self.loaded.notes += found.notes
            try:
                self._load(role, found, SourceReader(self.monitor, self.base, erased, shortened_versions(self.store)))
            except FairmonError as error:
                mask_names_in([error], self.rows, self.ledger, role, found.paths)
                raise
            mask_names_in(self.loaded.faults, self.rows, self.ledger, role, found.paths)
        read = {role: {c for file in self.ledger.live(role) for c in file.columns} for role in self.monitor.feeds}
        refuse_absent_columns(self.monitor, read)
        self.ledger.register(self.rows)
        return self.loaded

    def _load(self, role: Role, found: Survey, reader: SourceReader) -> None:
        known = self.ledger.current(role)
        results = self.rows.add(reader, role, found.files) if found.files else []
        if new_ids := {digest for result in results for digest in result.erased_ids}:
            remember_erased(self.store, "id", new_ids, "of a person")
        if role == "predictions" and self.monitor.id:
            paths = {file.file_id: found.paths[file.name] for file in found.files}
            refuse_twins(self.rows, [f for f in known.values() if f not in found.left_table], paths, results)
        entries = [self._entry(file, result, found) for file, result in zip(found.files, results, strict=True)]

        date_files(entries, [file for file in self.ledger.files if file.source == role])

        merge = self._plan(role, found, known, entries, results)
        while self._refuse_lost_fields(merge, results) or self._refuse_shared_ids(merge, entries, results):
            self._undo(merge.arrivals, known)
            merge = self._plan(role, found, known, entries, results)
        self._refuse_doubling(merge)
        failed = [(entry, result) for entry, result in zip(entries, results, strict=True) if result.fault]
        is_unproven = found.settings_changed or (role == "predictions" and not known)
        if failed and len(failed) == len(results) and is_unproven:
            # Not one odd file, but a mistake in the configuration.
            raise failed[0][1].error
        self.loaded.faults += {result.fault: result.error for _, result in failed}.values()
        self.loaded.incomplete |= {role} if failed else set()
        arrived = {file.file_id for file in merge.arrivals.files}
        read = [result for result in results if result.file_id in arrived]
        self.store.write("unstored_rows", [Tally(role, r.file_id, *count) for r in read for count in r.unstored])
        remember_fields(self.store, self.rows, role, read)
        self._apply(merge, found)
        if not (merge.has_keys or self._is_upgrade):
            self._drop_repeats(merge, found)

        for entry, _ in failed:
            entry.status, entry.n_rows, entry.n_stored, entry.sha256 = "unreadable", 0, 0, ""
            self.ledger.files.append(entry)
        entered = [*merge.arrivals.files, *(entry for entry, _ in failed)]
        if entered:
            mask_names(self.rows, role, entered, self.ledger.live(role))
            hide_erased_names(entered, reader.erased)
        never_read = {file.path for file in self.ledger.unreadable[role]} - {*found.paths.values(), *known}
        self.loaded.notes += [note for result in results for note in result.notes]
        self.loaded.notes += [
            f"{path} is gone, and was never read: its rows are missing." for path in sorted(never_read)
        ]

    def _entry(self, file: FileToRead, result: ReadResult, found: Survey) -> InputFile:
        return InputFile(
            file.file_id,
            file.role,
            found.paths.get(file.name, file.name),
            "rotated" if file.file_id in found.rotated else "current",
            self.run_id,
            self.now,
            found.reading,
            size=file.size,
            signature=file.located.signature if file.located else found.signature,
            modified=file.located.modified if file.located else None,
            written=(file.located.modified if file.located else None) or 0,
            sha256=result.sha256,
            n_read=result.n_stored + sum(n for _, _, n in result.unstored),
            n_rows=result.n_rows,
            # A table's snapshot says what it holds: equal rows in two of its parts are both real.
            first_row="" if file.located and file.located.table else result.first_row,
            columns=result.columns,
            cursor=result.cursor,
        )

    def _plan(
        self,
        role: Role,
        found: Survey,
        known: dict[str, InputFile],
        entries: Sequence[InputFile],
        results: Sequence[ReadResult],
    ) -> Merge:
        """Enter in the ledger what could be read, and find what it displaces."""
        feed, arrivals = self.monitor.feeds[role], Arrivals(dropped=set(found.taken_out))
        if void := [result.file_id for result in results if result.fault and result.n_stored]:
            self.rows.delete(role, among(void))
        if not any(result.fault for result in results):
            # Otherwise the rows of a part that has left may be in the one that could not be read.
            arrivals.dropped.update(found.left_table)
        for file, entry, result in zip(found.files, entries, results, strict=True):
            if result.fault:
                continue
            before = known.get(entry.path) if entry.status == "current" else None
            is_whole = feed.overwrite == "replaces" or bool(file.located and file.located.table)
            # An emptied log is about to be written again. What then comes shows whether that is a correction.
            is_emptied = not (result.n_stored or result.unstored or is_whole)
            if before and (result.is_unchanged or (is_emptied and result.sha256 != before.sha256)):
                before.signature, before.modified, before.cursor = entry.signature, entry.modified, entry.cursor
                continue
            arrivals.files.append(entry)
            if before:
                arrivals.previous[entry], before.status = before, "rotated"
                if file.located and file.located.table:
                    arrivals.dropped.add(before)
            if entry.file_id in found.extends:
                arrivals.dropped.add(found.extends[entry.file_id])
                arrivals.grown.add(found.extends[entry.file_id])
        paths = set(found.paths.values())
        for path, before in known.items():
            if before.status == "current" and before.is_deleted != (path not in paths):
                before.is_deleted = not before.is_deleted
                arrivals.flipped.append(before)
        self.ledger.files += arrivals.files
        measure_files(self.rows, role, arrivals.files)
        merge = Merge(self.store, self.rows, self.ledger, role, arrivals)
        merge.plan()
        return merge

    def _undo(self, arrivals: Arrivals, known: dict[str, InputFile]) -> None:
        self.ledger.files = [file for file in self.ledger.files if file not in arrivals.files]
        for file in known.values():
            file.status = "current"
        for file in arrivals.flipped:
            file.is_deleted = not file.is_deleted

    def _refuse_lost_fields(self, merge: Merge, results: Sequence[ReadResult]) -> bool:
        faults = lost_fields(self.rows, self.ledger, merge.role, merge.arrivals.files)
        for result in (result for result in results if result.file_id in faults):
            result.fault, result.notes = faults[result.file_id], []
        return bool(faults)

    def _refuse_shared_ids(self, merge: Merge, entries: Sequence[InputFile], results: Sequence[ReadResult]) -> bool:
        """Fault the new files in which more than a few rows have the id of another prediction."""
        involved: Counter[int] = Counter()
        for pair, n_rows in merge.shared_ids.items():
            involved.update(dict.fromkeys(pair, n_rows))
        arrived = set(merge.arrivals.files)
        refused = {
            entry.file_id: entry.path
            for entry in entries
            if entry in arrived and involved[entry.file_id] > max(1, self.monitor.max_rejected_share * entry.n_rows)
        }
        n_rows = sum(n for pair, n in merge.shared_ids.items() if refused.keys() & set(pair))
        for result in results:
            if result.file_id in refused:
                result.fault = str(shared_ids_error(self.monitor, n_rows, set(refused.values())))
        return bool(refused)

    def _refuse_doubling(self, merge: Merge) -> None:
        # The first release did not record deletions, and what it kept of such files stays.
        settled = merge.leaving.whole | set(merge.arrivals.flipped if self._is_upgrade else ())
        if merge.feed.overwrite == "auto" and (files := merge.leaving.may_double - settled):
            raise InputError(
                f"predictions: newer rows have the times of {plural(sum(file.n_stored for file in files), 'row')} that "
                f"came from {listing(sorted({file.path for file in files}), most=3)}, and with no id nothing shows "
                'whether they take their place. If they do, set overwrite = "replaces" under predictions. If they '
                'add to them, set it to "adds".'
            )

    def _drop_repeats(self, merge: Merge, found: Survey) -> None:
        """Of the rows that two files without ids both hold, only the later file's stay stored."""
        present = [file for file in self.ledger.live("predictions") if not file.is_gone]
        rewritten = (old for new, old in merge.arrivals.previous.items() if old.sha256 != new.sha256)
        if withdrawn := [*found.taken_out, *(rewritten if merge.feed.overwrite == "replaces" else ())]:
            # The next run reads again the files whose rows may have given way to these.
            sql = f"SELECT DISTINCT file_id FROM own(unstored_rows) WHERE fate = '{Fate.REPEAT}'"
            with_repeats = {file_id for (file_id,) in self.store.tuples(sql)}
            for file in (file for file in present if file.file_id in with_repeats):
                file.is_counted &= all(rank(file)[1:] > rank(other)[1:] for other in withdrawn)
        if len(repeats := find_repeats(self.rows, present, set(merge.arrivals.files))):
            self.rows.register("listed_rows", repeats)
            lost = unstore(self.store, self.rows, "predictions", is_listed("listed_rows"), Fate.REPEAT, HOUR_MARK)
            self.loaded.altered |= lost.keys()
            measure_files(self.rows, "predictions", [file for file in present if file.file_id in lost])

    def _apply(self, merge: Merge, found: Survey) -> None:
        arrivals, feed = merge.arrivals, merge.feed
        if not (arrivals.files or arrivals.flipped or merge.leaving.whole):
            return
        merge.apply(is_first=self._is_first)
        self.loaded.files += arrivals.files
        self.loaded.altered |= merge.altered
        self.loaded.related |= merge.related
        self.loaded.touched |= merge.touched
        self.loaded.notes += [f"{file.path} no longer matches, so its rows were dropped." for file in found.taken_out]
        if not feed.cursor:
            self.loaded.notes += _describe_overwrites(merge, found)


def _describe_overwrites(merge: Merge, found: Survey) -> list[str]:
    notes, is_auto = [], merge.feed.overwrite == "auto"
    for new, old in merge.arrivals.previous.items():
        n_lost = merge.lost.get(old, 0)
        if (n_fewer := n_lost - new.n_stored) > 0 and old not in merge.arrivals.dropped:
            advice = ' If it is meant to add to its earlier rows, set overwrite = "adds".' if is_auto else ""
            notes.append(f"{new.path} was rewritten with {n_fewer:,} fewer rows, which no longer count.{advice}")
        is_log = merge.role == "predictions" and old.size and ".parquet" not in old.path
        has_moved_on = old.status == "rotated" and not (n_lost or old.may_be_replaced or old in found.followed)
        if is_auto and is_log and has_moved_on:
            notes.append(
                f"{new.path} was rotated, and no file beside it holds what it held. Any rows that were written to it "
                f"after {old.read_at:%Y-%m-%d %H:%M} are lost. Keep a rotated log until the next run, or if nothing "
                'is ever appended to this file, set overwrite = "adds".'
            )
    doubtful = sorted((file for file in merge.leaving.unproved if file.may_be_replaced), key=lambda file: file.path)
    if doubtful:
        more = f" and {plural(len(doubtful) - 1, 'other file')}" if len(doubtful) > 1 else ""
        n_rows = plural(sum(file.n_stored for file in doubtful), "row")
        notes.append(
            f"{merge.role}: {n_rows} from {doubtful[0].path}{more} stayed, although the source no longer has them. "
            'If the new rows take their place, set overwrite = "replaces". If they add to them, set it to "adds".'
        )
    return notes
