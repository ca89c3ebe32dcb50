"""Bring the stored rows up to date with the sources, and find the windows that this touches."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from fairmon.config.sources import Role
from fairmon.engines.stored.base import Rows, among
from fairmon.engines.stored.current import Part
from fairmon.errors import FairmonError, InputError
from fairmon.ingest.layout import refuse_absent_columns, row_schema, stored_group
from fairmon.ingest.narrowing import OUTSIDE
from fairmon.ingest.reading import Delivery, Reader, Receipt
from fairmon.monitor.erasure import erased_keys
from fairmon.monitor.loading.joins import refuse_twins
from fairmon.monitor.loading.ledger import InputFile, Ledger
from fairmon.monitor.loading.overwrites import ALL, NONE, outdated_rows, updated_rows
from fairmon.monitor.loading.survey import Survey, survey
from fairmon.sql import query
from fairmon.store.private import Store


@dataclass
class Loaded:
    files: list[InputFile] = field(default_factory=list)  # the versions that this run read
    altered: set[int] = field(default_factory=set)  # the files that gained or lost stored rows
    touched: set[Part] = field(default_factory=set)
    faults: list[FairmonError] = field(default_factory=list)
    incomplete: set[Role] = field(default_factory=set)  # the sources that had a fault
    notes: list[str] = field(default_factory=list)


class Loader:
    def __init__(self, store: Store, rows: Rows, ledger: Ledger, base: Path, run_id: int, now: datetime) -> None:
        self.store, self.rows, self.ledger, self.monitor = store, rows, ledger, rows.monitor
        self.base, self.run_id, self.now = base, run_id, now
        self.reader = Reader(self.monitor, base, erased_keys(store))
        self.loaded = Loaded()

    def load(self) -> Loaded:
        self._is_first = not self.ledger.live("predictions")
        for role in self.monitor.feeds:
            try:
                found = survey(self.store, self.monitor, role, self.ledger, self.base)
            except InputError:
                raise
            except FairmonError as error:
                self.loaded.faults.append(error)
                self.loaded.incomplete.add(role)
                continue
            self.loaded.notes += found.notes
            self._load(role, found)
        read = {role: {c for file in self.ledger.live(role) for c in file.columns} for role in self.monitor.feeds}
        refuse_absent_columns(self.monitor, read)
        self.ledger.save()
        self.ledger.register(self.rows)
        return self.loaded

    def _load(self, role: Role, found: Survey) -> None:
        known = self.ledger.current(role)
        receipts = self.rows.add(self.reader, role, found.deliveries) if found.deliveries else []
        if role == "predictions" and self.monitor.id:
            refuse_twins(self.rows, known, found.deliveries, receipts)
        never_read = self.ledger.unreadable[role] - {delivery.name for delivery in found.deliveries} - known.keys()
        self.loaded.notes += [
            f"{name} is gone, and was never read: its rows are missing." for name in sorted(never_read)
        ]
        failed = [receipt for receipt in receipts if receipt.fault]
        is_unproven = found.settings_changed or (role == "predictions" and not known)
        if failed and len(failed) == len(receipts) and is_unproven:
            # Not one odd file, but a mistake in the configuration.
            raise failed[0].error
        self.loaded.faults += [receipt.error for receipt in failed]
        self.loaded.incomplete |= {role} if failed else set()
        if void := [receipt.file_id for receipt in failed if receipt.n_rows]:
            self.rows.delete(role, among(void))
        entries = (self._enter(*pair, found, known) for pair in zip(found.deliveries, receipts, strict=True))
        if (arrived := [entry for entry in entries if entry]) or found.taken_out:
            self._merge(role, arrived, known, found.taken_out)

    def _enter(
        self, delivery: Delivery, receipt: Receipt, found: Survey, known: dict[str, InputFile]
    ) -> InputFile | None:
        """Record a delivery in the ledger, and return it if it is a new version."""
        file, before = found.located.get(delivery.name), known.get(delivery.name)
        self.loaded.notes += receipt.notes
        entry = InputFile(
            delivery.file_id, delivery.role, delivery.name, "current", self.run_id, self.now, found.reading
        )
        if receipt.fault:
            entry.status = "unreadable"
            self.ledger.files.append(entry)
            return None
        # An emptied log is about to be written again. What then comes shows whether that is a correction.
        is_emptied = not receipt.n_rows and self.monitor.feeds[delivery.role].overwrite != "replaces"
        is_new = not before or not (receipt.is_unchanged or (is_emptied and receipt.sha256 != before.sha256))
        target = entry if is_new or before is None else before
        target.cursor = receipt.cursor
        if file:
            target.signature, target.modified = file.signature, file.modified
        if not is_new:
            return None
        entry.size, entry.sha256, entry.n_rows = delivery.size, receipt.sha256, receipt.n_rows
        entry.first_row, entry.columns = receipt.first_row, receipt.columns
        self.ledger.files.append(entry)
        self.loaded.files.append(entry)
        return entry

    def _merge(
        self, role: Role, arrived: list[InputFile], known: dict[str, InputFile], taken_out: list[InputFile]
    ) -> None:
        rows, key = self.rows, join_key(self.ledger, role, ignoring=[known[f.path] for f in arrived if f.path in known])
        self.ledger.register(rows)
        leaving: dict[str, list[InputFile]] = defaultdict(list)
        revising = [file for file in arrived if file.path in known]
        for new in revising:
            if self.monitor.feeds[role].cursor:
                earlier = [file for file in self.ledger.live(role) if file.path == new.path and file is not new]
                leaving[updated_rows(rows, role, earlier, new, key)] += earlier
            else:
                leaving[outdated_rows(rows, role, known[new.path], new, key)].append(known[new.path])
            known[new.path].status = "rotated"
        leaving.pop(NONE, None)
        revised = [file for files in leaving.values() for file in files]
        leaves = " OR ".join(f"({among(f.file_id for f in fs)} AND {rule})" for rule, fs in leaving.items()) or NONE
        whole = [file for file in arrived if file.path not in known] + taken_out
        self._touch(role, key, among(f.file_id for f in whole), revising, revised, leaves)

        if not self.monitor.feeds[role].cursor:
            self._tell_of_dropped_rows(leaving.get(ALL, []), arrived, taken_out)
        if leaving or taken_out:
            rows.delete(role, f"{leaves} OR {among(file.file_id for file in taken_out)}")
        if role == "predictions" and self.monitor.where and self.monitor.feeds[role].cursor:
            rows.delete(role, f"{among(file.file_id for file in arrived)} AND fault = '{OUTSIDE}'")
        for file in [*leaving.get(ALL, ()), *taken_out]:
            file.status = "replaced"
        self.loaded.altered |= {file.file_id for file in (*arrived, *revised, *taken_out)}
        if role == "predictions" and not self.monitor.feeds[role].cursor:
            self._mark_repeats({file.first_row for file in (*arrived, *revised, *taken_out)})

    def _tell_of_dropped_rows(self, old: list[InputFile], new: list[InputFile], taken_out: list[InputFile]) -> None:
        sizes = {file.path: file.n_rows for file in new}
        self.loaded.notes += [
            f"{file.path} was rewritten with {file.n_rows - sizes[file.path]:,} fewer rows, which no longer count. "
            'If it is meant to add to its earlier rows, set overwrite = "adds".'
            for file in old
            if sizes[file.path] < file.n_rows
        ]
        self.loaded.notes += [f"{file.path} no longer matches, so its rows were dropped." for file in taken_out]

    def _touch(
        self, role: Role, key: str, whole: str, revising: list[InputFile], revised: list[InputFile], leaves: str
    ) -> None:
        rows, predictions = self.rows, self.rows.table("predictions")
        if self._is_first:
            if role == "predictions":
                self._touch_windows_of(predictions)
            return
        changed = query(
            "changed_rows",
            rows=rows.table(role),
            key=key,
            content=", ".join(row_schema(self.monitor).names[2:]),
            arrives=among(file.file_id for file in revising),
            revised=among(file.file_id for file in (*revising, *revised)),
            leaves=leaves,
            whole=whole,
        )
        rows.keep("changed", changed)
        if role == "predictions":
            self._touch_windows_of("changed")
        if self.monitor.id or role != "predictions":
            self._touch_windows_of(f"{predictions} SEMI JOIN changed USING ({key})")

    def _touch_windows_of(self, relation: str) -> None:
        found = self.rows.tuples(f"SELECT DISTINCT {self.rows.window_start}, model_version FROM {relation}")
        self.loaded.touched |= {Part(*row) for row in found if row[0]}

    def _mark_repeats(self, first_rows: set[str]) -> None:
        """Rows without an id count once when their file is a copy of another, or of its beginning."""
        alike = defaultdict(list)
        for file in self.ledger.live("predictions"):
            if file.first_row in first_rows and file.n_rows:
                alike[file.first_row].append(file)
        table = self.rows.table("predictions")
        columns = ["id", "score", "decision", *map(stored_group, self.monitor.groups)]
        same = " AND ".join(f"a.{name} IS NOT DISTINCT FROM b.{name}" for name in columns)
        for files in alike.values():
            repeats = set()
            if len(files) > 1:
                sql = query("contained_files", rows=table, chosen=among(file.file_id for file in files), same=same)
                pairs, rank = set(self.rows.tuples(sql)), {f.file_id: (f.n_rows, k) for k, f in enumerate(files)}
                repeats = {inner for inner, outer in pairs if (outer, inner) not in pairs or rank[outer] > rank[inner]}
            if flipped := [file for file in files if file.is_repeat != (file.file_id in repeats)]:
                self._touch_windows_of(f"{table} WHERE {among(file.file_id for file in flipped)}")
            for file in flipped:
                file.is_repeat = not file.is_repeat
                self.loaded.altered.add(file.file_id)


def join_key(ledger: Ledger, role: Role, ignoring: list[InputFile] | None = None) -> str:
    if role != "demographics":
        return "id"
    files = [file for file in ledger.current(role).values() if file.columns and file not in (ignoring or ())]
    by_key = {"person" if "person" in file.columns else "id": file.path for file in files}
    if len(by_key) > 1:
        raise InputError(
            f"demographics: {by_key['person']} has the person column, but {by_key['id']} has only the id. "
            "Give every file the same key, or name it with demographics.id or demographics.person."
        )
    return next(iter(by_key), "id")
