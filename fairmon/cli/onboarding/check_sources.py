"""Read some of each source as a run would, in memory, and see whether the pieces fit."""

from collections import Counter
from collections.abc import Collection
from contextlib import closing
from datetime import datetime

import numpy as np
import pyarrow as pa

from fairmon.cli.onboarding.diagnostics import Diagnostics
from fairmon.cli.onboarding.patterns import some_of
from fairmon.cli.onboarding.tables import two_values
from fairmon.config import Monitor, Project
from fairmon.config.secrets import redact
from fairmon.config.sources import Role
from fairmon.config.terms import amount
from fairmon.database import Connection, connect, first_row
from fairmon.engines.stored.base import among
from fairmon.engines.stored.local import DuckDBStorage
from fairmon.errors import InputError
from fairmon.ingest.amounts import LABEL_KIND, refuse_flag_as_amount
from fairmon.ingest.class_order import ScoresByLabel, refuse_wrong_order
from fairmon.ingest.class_scores import has_all_scores
from fairmon.ingest.class_words import class_places
from fairmon.ingest.fates import NO_PREDICTION, Fate, RowCount, describe_fates
from fairmon.ingest.file_reads import FileToRead, ReadResult
from fairmon.ingest.formats.files import skipped_note
from fairmon.ingest.layout import refuse_absent_columns, row_schema, stored_group
from fairmon.ingest.nested.kserve import bundled_by_hour
from fairmon.ingest.reading import SourceReader
from fairmon.ingest.typed import two_valued_roles
from fairmon.monitor.loading.encodings import encodings_of
from fairmon.monitor.loading.input_file import InputFile
from fairmon.monitor.loading.joins import ALMOST_NOTHING, differing_keys
from fairmon.monitor.loading.ledger import measure_files
from fairmon.monitor.loading.listing import locate_all
from fairmon.monitor.loading.overlapping import find_repeats
from fairmon.monitor.loading.shared_keys import SharedKeys, count_outranked
from fairmon.monitor.loading.survey import query_name
from fairmon.progress import Progress
from fairmon.sql import literal, literals, query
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
        self.rows = DuckDBStorage(Store(connection, project.store, "trial"), monitor)
        self.found, self.is_partial = Diagnostics(), False
        self.results: dict[Role, dict[str, ReadResult]] = {}  # of the files that could be read, by name
        self.columns: dict[Role, set[str]] = {}  # of the sources that gave usable rows
        self.strays: dict[str, frozenset[str]] = {}  # labels and decisions that are none of their values

    def run(self) -> Diagnostics:
        for role in self.monitor.feeds:
            with self.found.trying(f"{role}: "):
                self._read(role, *self._files(role))
        if "predictions" in self.columns:
            for role in list(self.columns)[1:]:
                with self.found.trying(f"{role}: "):
                    self._check_join(role)
            with self.found.trying():
                refuse_absent_columns(self.monitor, self.columns)
            with self.found.trying():
                self._check_words()
            if self.monitor.is_regression:
                with self.found.trying():
                    self._check_amounts()
            if self.monitor.class_score_roles and self.strays:
                self._check_class_order()
        if suite := self.monitor.own_suite:
            from fairmon.cli.onboarding.check_suite import check_suite

            self.found += check_suite(suite, self.rows, self.columns)
        for role in self.results:
            with self.found.trying(f"{role}: "):
                self._account_for(role)
        return self.found

    def _files(self, role: Role) -> tuple[list[FileToRead], int]:
        """The files to try, and how many there are in all."""
        feed = self.monitor.feeds[role]
        if feed.query:
            return [FileToRead(0, role, query_name(role), None)], 1
        located, skipped = locate_all(feed, self.project.folder, self.project.store)
        if skipped:
            self.found.note(f"{role}: {skipped_note(listing(skipped))}")
        if not located:
            lack = f"no file matches {redact(listing(feed.path), *feed.path)}"
            if role == "predictions":
                raise InputError(f"{lack} in {self.project.folder}.")
            self.found.note(f"{role}: {lack} yet.")
        located = bundled_by_hour(located, self.monitor.log_layout(role).format)
        chosen = {file.address for file in (located.values() if self.is_whole else some_of(list(located.values())))}
        named = [(name, file) for name, file in located.items() if file.address in chosen]
        return [FileToRead(k, role, name, file) for k, (name, file) in enumerate(named)], len(located)

    def _read(self, role: Role, files: list[FileToRead], n_files: int) -> None:
        results, batches, is_cut = {file.name: ReadResult(file.file_id) for file in files}, [], False
        with Progress(f"Reading {role}", len(files), "files") as progress:
            for file in files:
                taken, has_more = self._read_start(file, results[file.name])
                batches += [] if results[file.name].fault else taken
                is_cut |= has_more
                progress.reach(file.file_id + 1)
        self._report_files(role, list(results.values()))
        self.is_partial |= is_cut or len(files) < n_files
        if not (read := {name: result for name, result in results.items() if not result.fault}):
            return
        self.results[role] = read
        self.rows.put(role, pa.Table.from_batches(batches, row_schema(self.monitor)))
        n_rows = sum(result.n_rows + result.n_outside for result in read.values())
        origin = plural(n_files, "file") if len(read) == n_files else f"{len(read):,} of {n_files:,} files"
        if files[0].located is None:
            origin = "the query"
        text = f"{role}: read {plural(n_rows, 'row')} from {'the start of ' if is_cut else ''}{origin}."
        if first_row(self.connection, f"SELECT 1 FROM {self.rows.table(role)} WHERE fault IS NULL LIMIT 1"):
            self.columns[role] = {column for result in read.values() for column in result.columns}
            self.found.ok(text)
        else:
            self.found.note(text)

    def _read_start(self, file: FileToRead, result: ReadResult) -> tuple[list[pa.RecordBatch], bool]:
        """The file's first rows, and whether it may have more."""
        reader, taken = SourceReader(self.monitor, self.project.folder), []
        with connect() as scratch, closing(reader.read(file, result, scratch)) as batches:
            for batch in batches:
                taken.append(batch)
                # A joined source is needed whole, since any of its rows may match.
                if file.role == "predictions" and not self.is_whole and result.n_rows >= _ROWS_FROM_EACH_FILE:
                    return taken, True
        return taken, False

    def _report_files(self, role: Role, results: list[ReadResult]) -> None:
        failed = [result for result in results if result.fault]
        for result in failed[:_MOST_FAULTS_SHOWN]:
            self.found.fault(result.error, f"{role}: ")
        if more := failed[_MOST_FAULTS_SHOWN:]:
            self.found.note(f"{role}: {plural(len(more), 'more file')} cannot be read.")
        for note in [note for result in results for note in result.notes][:_MOST_FAULTS_SHOWN]:
            self.found.note(f"{role}: {note}")

    def _account_for(self, role: Role) -> None:
        """Say what would become of the rows. Different rows under one id are a fault."""
        results, key, rows = self.results[role], self._key(role), self.rows.table(role)
        fates = Counter[str]({Fate.OUTSIDE_WHERE: sum(result.n_outside for result in results.values())})
        for fate, _, n in (count for result in results.values() for count in result.unstored):
            fates[fate] += n if fate in NO_PREDICTION else 0
        if getattr(self.monitor, key):
            paths = {result.file_id: name for name, result in results.items()}
            fates.update(outranked := count_outranked(self.rows, role, key, paths))
            if outranked:
                rows += f" ANTI JOIN {SharedKeys(self.rows, role, key).outranked} USING (file_id, row_number)"
        else:
            originals = {result.sha256: result for result in results.values()}.values()
            self.rows.register("repeats", repeats := self._shared_rows(role, originals))
            n_in_copies = sum(r.n_rows for r in results.values()) - sum(r.n_rows for r in originals)
            fates[Fate.REPEAT] = n_in_copies + len(repeats)
            rows += f" ANTI JOIN repeats USING (file_id, row_number) WHERE {among(r.file_id for r in originals)}"
        reasons = ["fault"]
        for name, strays in self.strays.items():
            fault = "none of the classes" if self.monitor.is_multiclass else "neither of its two values"
            reason = f"{getattr(self.monitor, name)} is {listing(sorted(strays), most=5)}, {fault}"
            reasons.append(f"if(list_contains({literals(strays)}::VARCHAR[], {name}), {literal(reason)}, NULL)")
        sql = f"SELECT coalesce({', '.join(reasons)}), count(*) FROM {rows} GROUP BY ALL ORDER BY ALL"
        rejected = Counter(dict(self.connection.execute(sql).fetchall()))
        # A row of demographics that fills the blanks of another is used too.
        fates[Fate.USED] = rejected.pop(None, 0) + fates.pop("combined", 0)
        fates[Fate.REJECTED] = rejected.total()
        for sentence in describe_fates(RowCount(role, fate, n) for fate, n in fates.items()):
            self.found.note(sentence)
        if rejected:
            causes = "; ".join(f"{reason} ({count:,})" for reason, count in rejected.most_common(3))
            self.found.note(f"{role}: {plural(rejected.total(), 'row')} would go to quarantine: {causes}.")

    def _shared_rows(self, role: Role, originals: Collection[ReadResult]) -> pa.Table:
        files = [
            InputFile(result.file_id, role, name, "current", 0, datetime.min, "", first_row=result.first_row)
            for name, result in self.results[role].items()
            if result in originals
        ]
        measure_files(self.rows, role, files)
        return find_repeats(self.rows, files, set(files))

    def _key(self, role: Role) -> str:
        return "person" if role == "demographics" and "person" in self.columns.get(role, ()) else "id"

    def _check_join(self, role: Role) -> None:
        key = self._key(role)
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
        is_binary_label = role == "labels" and self.monitor.task == "binary"
        may_list_events = is_binary_label and self.monitor.missing_label is None and of_log < 1
        if may_list_events and len(two_values(self._counts("label"))) == 1:
            self.found.note(
                "labels: all are of one class. If the feed lists events only, set missing_label and label_delay."
            )

    def _check_amounts(self) -> None:
        """A label that is a flag, or is in other units than the score, would make every check of errors fail."""
        monitor, log = self.monitor, self.rows.table("predictions")
        (predicted,) = first_row(self.connection, f"SELECT avg(score) FROM {log} WHERE fault IS NULL")
        text = f"amounts: {monitor.score} averages {amount(predicted)}"
        for role in (role for role, columns in self.columns.items() if "label" in columns):
            rows = f"FROM {self.rows.table(role)} WHERE fault IS NULL AND label NOT NULL"
            kinds = self.connection.execute(f"SELECT ({LABEL_KIND})::VARCHAR, count(*) {rows} GROUP BY ALL").fetchall()
            refuse_flag_as_amount(monitor, dict(kinds))
            if kinds:
                true = first_row(self.connection, f"SELECT avg(label::DOUBLE) {rows}")[0]
                text += f", and {monitor.label} {amount(true)}"
        self.found.ok(f"{text}, in the rows that were read.")

    def _check_class_order(self) -> None:
        """A run takes the scores as they are paired, so every class would fail its checks."""
        monitor, roles = self.monitor, list(self.monitor.class_score_roles)
        if not (places := class_places(monitor, self._counts("label"))):
            return
        rows = f"SELECT * FROM {self.rows.table('predictions')} WHERE fault IS NULL"
        if "label" in self.columns.get("labels", ()):
            labels = f"SELECT id, label FROM {self.rows.table('labels')} WHERE fault IS NULL"
            rows = f"SELECT {', '.join(roles)}, known.label FROM ({rows}) JOIN ({labels}) AS known USING (id)"
        sums = ", ".join(f"[{', '.join(f'sum({role} ^ {power})' for role in roles)}]" for power in (1, 2))
        sql = f"SELECT label, count(*), {sums} FROM ({rows}) WHERE {has_all_scores(monitor)} GROUP BY label"
        n, total, squares = np.zeros(len(roles), np.int64), *np.zeros((2, len(roles), len(roles)))
        for label, *own in self.connection.execute(sql).fetchall():
            for whole, part in zip((n, total, squares), own, strict=True) if label in places else ():
                whole[places[label]] += part
        try:
            refuse_wrong_order(monitor, ScoresByLabel(n, total, squares))
        except InputError as error:
            self.found.note(str(error))

    def _check_words(self) -> None:
        monitor = self.monitor
        columns = (*two_valued_roles(monitor), *map(stored_group, monitor.attributes))
        encodings = encodings_of(monitor, {name: self._counts(name) for name in columns})
        self.strays = {"label": encodings.labels.strays, "decision": encodings.decisions.strays}
        sizes = {name: len(values) for name, values in zip(monitor.attributes, encodings.spellings, strict=True)}
        sizes = {name: sizes[name] for name in monitor.recorded}
        text = ", ".join(f"{name} has {plural(size, 'value')}" for name, size in sizes.items())
        if sizes:
            (self.found.ok if all(sizes.values()) else self.found.note)(f"groups: {text}.")
        if monitor.estimated:
            self.found.ok(
                f"group_probabilities: {plural(len(monitor.estimated.columns), 'group')} of {monitor.estimated.name}."
            )
        for sentence in encodings.vocabulary.describe_unknown(monitor):
            self.found.note(sentence)

    def _counts(self, stored: str) -> Counter[str | None]:
        counts: Counter[str | None] = Counter()
        for role in (role for role, columns in self.columns.items() if stored in columns):
            sql = f"SELECT {stored}, count(*) FROM {self.rows.table(role)} WHERE {stored} NOT NULL GROUP BY ALL"
            counts.update(dict(self.connection.execute(sql).fetchall()))
        return counts
