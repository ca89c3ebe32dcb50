"""Read some of each source as a run would, in memory, and see whether the pieces fit."""

from collections import Counter
from contextlib import closing

import pyarrow as pa

from fairmon.cli.onboarding.diagnostics import Diagnostics
from fairmon.cli.onboarding.patterns import some_of
from fairmon.cli.onboarding.tables import two_values
from fairmon.config import Monitor, Project
from fairmon.config.secrets import redact
from fairmon.config.sources import Role
from fairmon.database import Connection, connect, first_row
from fairmon.engines.stored.local import LocalRows
from fairmon.errors import InputError
from fairmon.ingest.layout import refuse_absent_columns, row_schema, stored_group
from fairmon.ingest.narrowing import OUTSIDE
from fairmon.ingest.reading import Delivery, Erased, Reader, Receipt
from fairmon.ingest.vocabulary import Counts, Vocabulary, stray_words
from fairmon.monitor.loading.joins import ALMOST_NOTHING, differing_keys
from fairmon.monitor.loading.survey import locate_all, query_name
from fairmon.progress import Progress
from fairmon.sql import literal, query
from fairmon.store.private import Store
from fairmon.text import listing, plural

_ROWS_FROM_EACH_FILE = 500_000
_MOST_FAULTS_SHOWN = 5


def check_sources(project: Project, monitor: Monitor, *, is_whole: bool = False) -> Diagnostics:
    with connect() as connection:
        return _DryRun(connection, project, monitor, is_whole).run()


class _DryRun:
    """Its rows go into a store that exists only in memory."""

    def __init__(self, connection: Connection, project: Project, monitor: Monitor, is_whole: bool) -> None:
        self.connection, self.project, self.monitor, self.is_whole = connection, project, monitor, is_whole
        connection.execute("CREATE SCHEMA logs")
        self.rows = LocalRows(Store(connection, project.store, "trial"), monitor)
        self.found, self.is_partial = Diagnostics(), False
        self.columns: dict[Role, set[str]] = {}  # of the sources that gave rows

    def run(self) -> Diagnostics:
        for role in self.monitor.feeds:
            with self.found.trying(f"{role}: "):
                self._read(role, *self._deliveries(role))
        if "predictions" in self.columns:
            for role in list(self.columns)[1:]:
                with self.found.trying(f"{role}: "):
                    self._check_join(role)
            with self.found.trying():
                refuse_absent_columns(self.monitor, self.columns)
            with self.found.trying():
                self._check_words()
        return self.found

    def _deliveries(self, role: Role) -> tuple[list[Delivery], int]:
        feed = self.monitor.feeds[role]
        if feed.query:
            return [Delivery(0, role, query_name(role), None)], 1
        located = locate_all(feed, self.project.folder, self.project.store)
        if not located:
            lack = f"no file matches {redact(listing(feed.path), *feed.path)}"
            if role == "predictions":
                raise InputError(f"{lack} in {self.project.folder}.")
            self.found.note(f"{role}: {lack} yet.")
        chosen = {file.address for file in (located.values() if self.is_whole else some_of(list(located.values())))}
        named = [(name, file) for name, file in located.items() if file.address in chosen]
        return [Delivery(k, role, name, file.address, file.size) for k, (name, file) in enumerate(named)], len(located)

    def _read(self, role: Role, deliveries: list[Delivery], n_files: int) -> None:
        reader = Reader(self.monitor, self.project.folder, Erased("", frozenset(), frozenset()))
        progress = Progress(f"Reading {role}", len(deliveries), "files")
        receipts, batches = [Receipt(delivery.file_id) for delivery in deliveries], []
        is_cut = False
        for delivery, receipt in zip(deliveries, receipts, strict=True):
            taken = []
            with connect() as scratch, closing(reader.read(delivery, receipt, scratch)) as reading:
                for batch in reading:
                    taken.append(batch)
                    # A joined source is needed whole, since any of its rows may match.
                    if role == "predictions" and not self.is_whole and receipt.n_rows >= _ROWS_FROM_EACH_FILE:
                        is_cut = True
                        break
            batches += [] if receipt.fault else taken
            progress.reach(delivery.file_id + 1)
        failed = [receipt for receipt in receipts if receipt.fault]
        for receipt in failed[:_MOST_FAULTS_SHOWN]:
            self.found.fault(receipt.error, f"{role}: ")
        if more := failed[_MOST_FAULTS_SHOWN:]:
            self.found.note(f"{role}: {plural(len(more), 'more file')} cannot be read.")
        for note in [note for receipt in receipts for note in receipt.notes][:_MOST_FAULTS_SHOWN]:
            self.found.note(f"{role}: {note}")
        self.is_partial |= is_cut or len(deliveries) < n_files
        if len(failed) == len(receipts):
            return
        self.rows.put(role, pa.Table.from_batches(batches, row_schema(self.monitor)))
        rows = f"{self.rows.table(role)} WHERE fault IS DISTINCT FROM {literal(OUTSIDE)}"
        sql = f"SELECT fault, count(*) FROM {rows} GROUP BY ALL"
        faults = Counter(dict(self.connection.execute(f"{sql} ORDER BY ALL").fetchall()))
        n_rows, n_good, n_read = faults.total(), faults.pop(None, 0), len(receipts) - len(failed)
        files = plural(n_files, "file") if n_read == n_files else f"{n_read:,} of {n_files:,} files"
        origin = "the query" if deliveries[0].address is None else files
        origin = f"the start of {origin}" if is_cut else origin
        (self.found.ok if n_good else self.found.note)(f"{role}: read {plural(n_rows, 'row')} from {origin}.")
        if faults:
            causes = "; ".join(f"{fault} ({count:,})" for fault, count in faults.most_common(3))
            self.found.note(f"{role}: {plural(faults.total(), 'row')} would go to quarantine: {causes}.")
        if n_good:
            self.columns[role] = {column for receipt in receipts for column in receipt.columns}

    def _check_join(self, role: Role) -> None:
        key = "person" if "person" in self.columns[role] else "id"
        column, log, source = getattr(self.monitor, key), self.rows.table("predictions"), self.rows.table(role)
        if problem := differing_keys(self.rows, role, key):
            raise InputError(problem)
        of_log, of_source = (
            first_row(self.connection, query("matched_share", key=key, sample=one, other_key=key, other=other))[0]
            for one, other in ((log, source), (source, log))
        )
        text = f"the join on {column!r} matches {of_log:.1%} of the predictions that were read."
        if max(of_log, of_source) >= ALMOST_NOTHING:
            self.found.ok(f"{role}: {text}")
        elif self.is_partial:
            self.found.note(f"{role}: {text} `fairmon check --all` tries every row.")
        else:
            raise InputError(f"{text} Check that both sides hold the same ids.")
        if role == "labels" and self.monitor.missing_label is None and of_log < 1:
            counts = self._counts("label")
            if len(two_values(counts)) == 1:
                self.found.note(
                    "labels: all are of one class. If the feed lists events only, set missing_label and label_delay."
                )

    def _check_words(self) -> None:
        monitor, usual = self.monitor, []
        for name, one in (("label", monitor.positive), ("decision", monitor.selected)):
            counts = self._counts(name)
            if strays := stray_words(counts, one):
                n_rows = plural(sum(counts[text] for text in strays), "row")
                self.found.note(f"{name}: {n_rows} with {listing(sorted(strays), most=5)} would go to quarantine.")
            usual.append({text: n for text, n in counts.items() if text not in strays})
        groups: list[Counts] = [self._counts(stored_group(name)) for name in monitor.groups]
        vocabulary = Vocabulary.learn(monitor, usual[0], usual[1], groups)
        if all(vocabulary.spellings):
            vocabulary.check_reference(monitor)
        sizes = {name: len(values) for name, values in zip(monitor.groups, vocabulary.spellings, strict=True)}
        text = ", ".join(f"{name} has {plural(size, 'value')}" for name, size in sizes.items())
        (self.found.ok if all(sizes.values()) else self.found.note)(f"groups: {text}.")

    def _counts(self, stored: str) -> Counter[str | None]:
        counts: Counter[str | None] = Counter()
        for role in (role for role, columns in self.columns.items() if stored in columns):
            rows = f"{self.rows.table(role)} WHERE {stored} NOT NULL AND fault IS NULL"
            sql = f"SELECT {stored}, count(*) FROM {rows} GROUP BY ALL"
            counts.update(dict(self.connection.execute(sql).fetchall()))
        return counts
