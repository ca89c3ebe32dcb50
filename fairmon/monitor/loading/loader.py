"""Bring the stored rows up to date with one source, and find the windows that this touches."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from fairmon.config.sources import Role
from fairmon.engines.stored.base import RowStorage, among
from fairmon.errors import InputError
from fairmon.ingest.fates import Fate
from fairmon.ingest.file_reads import FileToRead, ReadResult
from fairmon.ingest.reading import SourceReader
from fairmon.monitor.erased import remember_erased
from fairmon.monitor.loading.additions import join_logs, needs_whole_log
from fairmon.monitor.loading.changes import Addition, Arrivals, Loaded
from fairmon.monitor.loading.conflicts import unordered_parts
from fairmon.monitor.loading.encodings import recoded_files
from fairmon.monitor.loading.file_names import hide_erased_names, mask_names
from fairmon.monitor.loading.file_order import date_files, says_correction
from fairmon.monitor.loading.input_file import InputFile
from fairmon.monitor.loading.joins import respelled_copies
from fairmon.monitor.loading.ledger import Ledger, measure_files
from fairmon.monitor.loading.lost_fields import lost_fields, remember_fields
from fairmon.monitor.loading.merge import Merge
from fairmon.monitor.loading.overlapping import drop_repeats, read_again_before
from fairmon.monitor.loading.shared_keys import shared_ids_error
from fairmon.monitor.loading.survey import Survey
from fairmon.monitor.loading.unstored import Tally, forget_unstored
from fairmon.store.private import Store
from fairmon.text import listing, plural


class SourceLoader:
    def __init__(self, store: Store, rows: RowStorage, ledger: Ledger, role: Role, found: Survey, loaded: Loaded):
        self.store, self.rows, self.ledger, self.role = store, rows, ledger, role
        self.found, self.loaded, self.monitor, self.known = found, loaded, rows.monitor, ledger.current(role)
        self.results: dict[InputFile, ReadResult] = {}
        self._additions: list[Addition] = []

    def load(self, reader: SourceReader, ahead: Mapping[int, ReadResult], run_id: int, now: datetime) -> None:
        """`ahead` has the results of the files whose rows are stored already."""
        role, found, loaded = self.role, self.found, self.loaded
        results = {**ahead, **self._read(reader, [file for file in found.files if file.file_id not in ahead])}
        self._enter([results[file.file_id] for file in found.files], run_id, now)
        while True:
            merge = self._plan()
            faults = self._faults_in(merge)
            whole = {each.new.file_id for each in self._additions if each.new in faults or needs_whole_log(each, merge)}
            if not (faults or whole):
                break
            self._undo(merge.arrivals)
            if whole:
                self.rows.delete(role, among(whole))
                again = self._read(reader, [replace(f, appended=None) for f in found.files if f.file_id in whole])
                self._enter([again.get(result.file_id, result) for result in self.results.values()], run_id, now)
            else:
                for entry, fault in faults.items():
                    self.results[entry].fault, self.results[entry].notes = fault, []
        self._refuse_doubling(merge)
        unreadable = self._enter_unreadable()
        self._apply(merge)
        if entered := [*merge.arrivals.files, *unreadable]:
            mask_names(self.rows, role, entered, self.ledger.live(role))
            hide_erased_names(entered, reader.erased)
        never_read = {file.path for file in self.ledger.unreadable[role]} - {*found.paths.values(), *self.known}
        loaded.additions += self._additions
        # Rows that share a key are ranked and counted together.
        contested = [each for each in self._additions if each.new.file_id in merge.contested]
        join_logs(self.store, self.rows, self.ledger, loaded, contested)
        loaded.notes += [note for result in self.results.values() for note in result.notes]
        loaded.notes += [
            f"{file.path} has {plural(n_outside, 'row')} outside `where`, and such a row corrects no other file. To "
            "withdraw a prediction, rewrite its own file."
            for file in merge.arrivals.files
            if (n_outside := self.results[file].n_outside) and says_correction(file.path)
        ]
        loaded.notes += [f"{path} is gone, and was never read: its rows are missing." for path in sorted(never_read)]

    def _read(self, reader: SourceReader, files: Sequence[FileToRead]) -> dict[int, ReadResult]:
        return {result.file_id: result for result in self.rows.add(reader, self.role, files)} if files else {}

    def _enter(self, results: Sequence[ReadResult], run_id: int, now: datetime) -> None:
        """`results` has one for each file of the survey."""
        self.results = {self._entry(f, r, run_id, now): r for f, r in zip(self.found.files, results, strict=True)}
        remember_erased(self.store, "id", {digest for r in results for digest in r.erased_ids}, "of a person")
        date_files(self.results, [file for file in self.ledger.files if file.source == self.role])
        self._additions = [
            Addition(self.known[entry.path], entry, result.completes_line)
            for entry, result in self.results.items()
            if result.is_addition
        ]

    def _entry(self, file: FileToRead, result: ReadResult, run_id: int, now: datetime) -> InputFile:
        found, located = self.found, file.located
        return InputFile(
            result.file_id,
            file.role,
            found.paths.get(file.name, file.name),
            "rotated" if file.file_id in found.rotated else "current",
            run_id,
            now,
            found.reading,
            size=file.size,
            signature=located.signature if located else found.signature,
            modified=located.modified if located else None,
            written=(located.modified if located else None) or 0,
            sha256=result.sha256,
            n_read=result.n_stored + sum(n for _, _, n in result.unstored),
            n_rows=result.n_rows,
            # A table's snapshot says what it holds: equal rows in two of its parts are both real.
            first_row="" if result.is_addition or (located and located.table) else result.first_row,
            last_row=result.last_row,
            columns=result.columns,
            header=result.header,
            cursor=result.cursor,
        )

    def _plan(self) -> Merge:
        """Enter in the ledger what could be read, and find what it displaces."""
        found, results, arrivals = self.found, self.results.values(), Arrivals(dropped=set(self.found.taken_out))
        if void := [result.file_id for result in results if result.fault and result.n_stored]:
            self.rows.delete(self.role, among(void))
        if not any(result.fault for result in results):
            # Otherwise the rows of a part that has left may be in the one that could not be read.
            arrivals.dropped.update(found.left_table)
        for file, (entry, result) in zip(found.files, self.results.items(), strict=True):
            if result.fault:
                continue
            if result.is_addition:
                arrivals.files.append(entry)
                continue
            before = self.known.get(entry.path) if entry.status == "current" else None
            is_in_table = bool(file.located and file.located.table)
            # An emptied log is about to be written again. What then comes shows whether that is a correction.
            is_emptied = not (entry.n_read or is_in_table or self.monitor.feeds[self.role].overwrite == "replaces")
            is_emptied &= not (before and self._tells_failures_anew(before, entry))
            if before and (result.is_unchanged or (is_emptied and result.sha256 != before.sha256)):
                before.signature, before.modified, before.cursor = entry.signature, entry.modified, entry.cursor
                continue
            arrivals.files.append(entry)
            if before:
                arrivals.previous[entry], before.status = before, "rotated"
                arrivals.dropped |= {before} if is_in_table else set()
            if entry.file_id in found.extends:
                arrivals.grown[entry] = found.extends[entry.file_id]
        arrivals.dropped.update(arrivals.grown.values())
        paths = set(found.paths.values())
        for before in self.ledger.live(self.role):
            if (before.status == "current" or before.has_corrections) and before.is_deleted == (before.path in paths):
                before.is_deleted = not before.is_deleted
                arrivals.deleted_or_restored.append(before)
        self.ledger.files += arrivals.files
        measure_files(self.rows, self.role, arrivals.files)
        merge = Merge(self.store, self.rows, self.ledger, self.role, arrivals)
        merge.plan()
        return merge

    def _tells_failures_anew(self, old: InputFile, new: InputFile) -> bool:
        """A request that seemed to have failed leaves its bundle when KServe writes the response into the next."""
        return self.monitor.feeds[self.role].format == "kserve" and new.size >= old.size

    def _undo(self, arrivals: Arrivals) -> None:
        self.ledger.files = [file for file in self.ledger.files if file not in self.results]
        for file in self.known.values():
            file.status, file.has_corrections = "current", False
        for file in arrivals.deleted_or_restored:
            file.is_deleted = not file.is_deleted

    def _faults_in(self, merge: Merge) -> dict[InputFile, str]:
        """Those of new files that show only beside the source's other files."""
        arrived = merge.arrivals.files
        entries = zip(self.found.files, self.results, strict=True)
        parts = {entry.file_id for file, entry in entries if file.located and file.located.table} & merge.contested
        staying = [file for file in self.ledger.live(self.role) if file.status == "current" or file in self.results]
        left = set(self.found.left_table)
        return (
            respelled_copies(self.rows, [file for file in staying if file not in left], arrived)
            or lost_fields(self.rows, self.ledger, self.role, arrived)
            or recoded_files(self.store, self.rows, self.ledger, self.role, merge.arrivals)
            or self._with_shared_ids(merge)
            or unordered_parts(merge.keys, [file for file in arrived if file.file_id in parts])
        )

    def _with_shared_ids(self, merge: Merge) -> dict[InputFile, str]:
        """The new files in which more than a few rows have the id of another prediction."""
        involved: Counter[int] = Counter()
        for pair, n_rows in merge.shared_ids.items():
            involved.update(dict.fromkeys(pair, n_rows))
        most = self.monitor.max_rejected_share
        refused = [file for file in merge.arrivals.files if involved[file.file_id] > max(1, most * file.n_rows)]
        refused_ids = {file.file_id for file in refused}
        n_rows = sum(n for pair, n in merge.shared_ids.items() if refused_ids.intersection(pair))
        return dict.fromkeys(refused, str(shared_ids_error(self.monitor, n_rows, {file.path for file in refused})))

    def _refuse_doubling(self, merge: Merge) -> None:
        # The first release did not record deletions, and what it kept of such files stays.
        settled = merge.removals.whole | set(merge.arrivals.deleted_or_restored if self.loaded.is_upgrade else ())
        if merge.feed.overwrite == "auto" and (files := merge.removals.may_double - settled):
            raise InputError(
                f"predictions: newer rows have the times of {plural(sum(file.n_stored for file in files), 'row')} that "
                f"came from {listing(sorted({file.path for file in files}), most=3)}, and with no id nothing shows "
                'whether they take their place. If they do, set overwrite = "replaces" under predictions. If they '
                'add to them, set it to "adds".'
            )

    def _enter_unreadable(self) -> list[InputFile]:
        failed = {entry: result for entry, result in self.results.items() if result.fault}
        errors = list({result.fault: result.error for result in failed.values()}.values())
        is_untried = self.found.settings_changed or (self.role == "predictions" and not self.known)
        if failed and len(failed) == len(self.results) and is_untried:
            raise errors[0]  # not one odd file, but a mistake in the configuration
        self.loaded.faults += errors
        for entry in failed:
            entry.status, entry.n_rows, entry.n_stored, entry.sha256 = "unreadable", 0, 0, ""
            self.ledger.files.append(entry)
            self.loaded.incomplete.add(self.role)
        return list(failed)

    def _apply(self, merge: Merge) -> None:
        store, arrivals, found, loaded = self.store, merge.arrivals, self.found, self.loaded
        if not (arrivals.files or arrivals.deleted_or_restored or merge.removals.whole):
            return
        read = [self.results[file] for file in arrivals.files]
        store.write("unstored_rows", [Tally(self.role, r.file_id, *count) for r in read for count in r.unstored])
        retold = [old for new, old in arrivals.previous.items() if self._tells_failures_anew(old, new)]
        forget_unstored(store, retold, f"fate = '{Fate.FAILED}'")
        remember_fields(store, self.rows, self.role, read)
        n_lost = merge.apply(loaded)
        if not (merge.has_keys or loaded.is_upgrade):
            rewritten = [old for new, old in arrivals.previous.items() if old.sha256 != new.sha256]
            withdrawn = found.taken_out + (rewritten if merge.feed.overwrite == "replaces" else [])
            read_again_before(store, self.ledger, withdrawn)
            loaded.altered |= drop_repeats(store, self.rows, self.ledger, arrivals.files)
        loaded.notes += [f"{file.path} no longer matches, so its rows were dropped." for file in found.taken_out]
        if not merge.feed.cursor:
            loaded.notes += [*merge.notes, *_describe_overwrites(merge, found, n_lost)]


def _describe_overwrites(merge: Merge, found: Survey, lost: dict[InputFile, int]) -> list[str]:
    notes, is_auto = [], merge.feed.overwrite == "auto"
    for new, old in merge.arrivals.previous.items():
        n_lost = lost.get(old, 0)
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
    doubtful = sorted((file for file in merge.removals.unproved if file.may_be_replaced), key=lambda file: file.path)
    if doubtful:
        more = f" and {plural(len(doubtful) - 1, 'other file')}" if len(doubtful) > 1 else ""
        n_rows = plural(sum(file.n_stored for file in doubtful), "row")
        notes.append(
            f"{merge.role}: {n_rows} from {doubtful[0].path}{more} stayed, although the source no longer has them. "
            'If the new rows take their place, set overwrite = "replaces". If they add to them, set it to "adds".'
        )
    return notes
