"""Bring the results of a user's own suite up to date. A window is validated whole, with all its model versions."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import reduce
from statistics import median
from typing import TYPE_CHECKING
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairmon.config import Monitor
from fairmon.config.clock import show_window
from fairmon.config.suite import SuiteFile
from fairmon.engines.stored.base import among, timestamp
from fairmon.engines.stored.parts import Part, numbered
from fairmon.errors import InputError
from fairmon.incidents.calendar import window_end
from fairmon.ingest.layout import stored_for_suite
from fairmon.metrics.arrays import batches
from fairmon.monitor.loading.changes import Loaded
from fairmon.monitor.loading.ledger import Ledger
from fairmon.monitor.loading.stray_times import first_real_window
from fairmon.monitor.stored_rows import StoredRows
from fairmon.progress import Progress
from fairmon.sql import literal, query
from fairmon.store.held_windows import held_windows
from fairmon.store.private import Store
from fairmon.text import plural

if TYPE_CHECKING:
    from fairmon.monitor.suite.validation import WindowCells

# A window's rows times the suite's columns must fit in memory.
MOST_CELLS, _CELLS_AT_ONCE = 50_000_000, 3_000_000
# For this long after its end, the newest window is still filling if it has under this share of the usual rows.
_WAIT, _SHORT, _USUAL_WINDOWS = timedelta(days=2), 0.9, 28
_TABLES = ("validated_windows", "expectation_results")


@dataclass(frozen=True)
class ValidatedWindow:
    """A row of the table `validated_windows`."""

    window_start: datetime
    n_rows: int
    cells: int
    suite: str
    is_filling: bool


def validate_windows(store: Store, stored: StoredRows, loaded: Loaded, now: datetime, *, everything: bool) -> set[Part]:
    """The result is the stored windows that have been held or released, whose verdicts are out of date."""
    suite, before = stored.monitor.own_suite, set(held_windows(store))
    if suite:
        touched = {part.window_start for part in loaded.stale_windows}
        everything = everything or _has_rewritten_header(stored.ledger, loaded)
        _Validation(store, stored, suite, now).update(touched, everything=everything)
    elif store.value("SELECT 1 FROM own(validated_windows) LIMIT 1"):
        for table in _TABLES:
            store.clear(table)
    if not (changed := before ^ set(held_windows(store) if suite else ())):
        return set()
    parts = store.tuples("SELECT window_start, model_version FROM own(window_totals)")
    return {Part(start, version) for start, version in parts if start in changed}


def _has_rewritten_header(ledger: Ledger, loaded: Loaded) -> bool:
    """Such a file may have the same cells as before, and so touch no window."""
    read = {file.file_id: file for file in loaded.files if file.header}
    earlier = (file for file in ledger.files if file.source == "predictions" and file.file_id not in read)
    before = {file.path: file.header for file in sorted(earlier, key=lambda file: file.file_id)}
    return any(before.get(file.path, file.header) != file.header for file in read.values())


def describe_suite(store: Store, monitor: Monitor) -> list[str]:
    """The windows that it holds, and what it could not decide in the latest window that is over."""
    if not monitor.suite:
        return []
    lines, advice = [], "See the table expectation_results."
    if held := held_windows(store):
        lines.append(f"The suite holds {plural(len(held), 'window')}, the latest {show_window(held[-1], monitor)}.")
    latest = "SELECT max(window_start) FROM own(validated_windows) WHERE NOT is_filling"
    undecided = f"own(expectation_results) WHERE success IS NULL AND window_start = ({latest})"
    for start, count in store.tuples(f"SELECT window_start, count(*) FROM {undecided} GROUP BY ALL"):
        lines.append(f"The suite left {plural(count, 'expectation')} undecided in {show_window(start, monitor)}.")
    return [" ".join([*lines, advice])] if lines else []


class _Validation:
    def __init__(self, store: Store, stored: StoredRows, suite: SuiteFile, now: datetime) -> None:
        self._store, self._stored, self._suite, self._now = store, stored, suite, now
        self._rows, self._monitor = stored.rows, stored.monitor
        self._known = {each.window_start: each for each in store.read(ValidatedWindow, "validated_windows")}
        self._sizes = Counter({start: each.n_rows for start, each in self._known.items()})
        self._cells = {name: stored_for_suite(name) for name in suite.columns}
        has_repeats = self._monitor.id and stored.ledger.has_outranked_rows("predictions")
        self._reads_repeats = has_repeats and any(each.reads_repeats for each in suite.expectations)

    def update(self, touched: set[datetime], *, everything: bool) -> None:
        store = self._store
        is_edited = store.replace_setting("suite", self._suite.digest) != self._suite.digest or not self._known
        stale = touched | {start for start, each in self._known.items() if each.is_filling}
        if not (stale or everything or is_edited):
            return
        stored_parts = self._stored_parts(None if everything or is_edited else stale)
        expired = {start for (start,) in store.tuples("SELECT window_start FROM own(window_totals) WHERE expired")}
        first = first_real_window(store) or datetime.min
        present = sorted(start for start in stored_parts.keys() - expired if start >= first)
        gone = (self._known.keys() if everything or is_edited else stale) - {*present, *expired}
        self._forget(gone)
        for start in gone:
            del self._sizes[start]
        sizes = np.array([stored_parts[start].total() for start in present], np.int64)
        width = max(len(self._cells), 1)
        if sizes.max(initial=0) * width > MOST_CELLS:
            raise InputError(
                f"suite: a {self._monitor.window} has {sizes.max():,} rows, and with {width} columns that is over the "
                f"limit of {MOST_CELLS:,} cells. Use a shorter window, or a suite with fewer columns."
            )
        self._newest = max([*self._sizes, *present], default=datetime.min)
        with Progress(f"{store.monitor}: validating", len(present), "windows") as progress:
            for batch in batches(sizes, _CELLS_AT_ONCE // (width + 3)) if present else ():
                self._validate([Part(start, version) for start in present[batch] for version in stored_parts[start]])
                progress.reach(batch.stop)

    def _stored_parts(self, starts: set[datetime] | None) -> dict[datetime, Counter[str]]:
        """For each of these windows, or for all: each model version's rows, repeats included."""
        rows, found = self._rows, dict[datetime, Counter[str]]()
        since = f"time >= {timestamp(min(starts) - timedelta(days=2))}" if starts else "time IS NOT NULL"
        sql = f"SELECT {rows.window_start}, model_version, count(*) FROM {rows.inside} WHERE {since} GROUP BY 1, 2"
        for start, version, count in rows.tuples(sql):
            if starts is None or start in starts:
                found.setdefault(start, Counter())[version] = count
        return found

    def _forget(self, starts: set[datetime]) -> None:
        if known := sorted(starts & self._known.keys()):
            for table in _TABLES:
                self._store.clear(table, f"window_start IN ({', '.join(map(literal, known))})")

    def _validate(self, parts: Sequence[Part]) -> None:
        """The checksums show which of these windows have changed for the suite."""
        rows, cells = self._rows, list(self._cells.values())
        current = self._stored.select(numbered(parts, [None] * len(parts)), features=True)
        files = [f"{role}_file" for role in self._monitor.feeds if role != "labels"]
        kept = ", ".join(["part", "local_time", "id", *files, *cells])
        rows.keep("suite_rows", f"SELECT {kept} FROM ({current}) AS counted WHERE NOT is_broken")
        sizes, sums = Counter[datetime](), Counter[datetime]()
        hashed = ["local_time", *(f"coalesce({name}, '<absent>')" for name in cells), *(f"{f} IS NULL" for f in files)]
        checksum = f"CAST(sum({rows.hash64}({', '.join(hashed)}) % 2147483647) AS BIGINT)"
        of_files = "SELECT part, predictions_file, count(*), {} FROM {} GROUP BY 1, 2"
        headers = {file.file_id: file.header for file in self._stored.ledger.live("predictions")}
        for part, file_id, n_rows, total in rows.tuples(of_files.format(checksum, "suite_rows")):
            sizes[parts[part].window_start] += n_rows
            sums[parts[part].window_start] += total + n_rows * crc32(repr(headers[file_id]).encode())
        if self._reads_repeats:
            own = [f"coalesce(own.{name}, counted.{name}) AS {name}" for name in cells]
            columns = ", ".join([*(f"counted.{name}" for name in ("part", "local_time", "id", *files)), *own])
            rows.keep("suite_repeats", query("suite_repeats", columns=columns, predictions=rows.inside))
            for part, _, _, total in rows.tuples(of_files.format(checksum, "suite_repeats")):
                sums[parts[part].window_start] += total
        starts = {part.window_start for part in parts}
        for start in starts:
            self._sizes[start] = sizes[start]
        seen = [ValidatedWindow(s, n, sums[s], self._suite.digest, self._is_filling(s)) for s, n in sizes.items()]
        changed = [each for each in seen if each != self._known.get(each.window_start)]
        self._forget((starts - sizes.keys()) | {each.window_start for each in changed})
        if changed:
            self._store.write("validated_windows", changed)
            self._store.write("expectation_results", self._results(self._windows(parts, changed)))

    def _usual_rows(self, start: datetime) -> float | None:
        earlier = sorted(other for other, n_rows in self._sizes.items() if other < start and n_rows)
        return median(self._sizes[other] for other in earlier[-_USUAL_WINDOWS:]) if earlier else None

    def _is_filling(self, start: datetime) -> bool:
        end = window_end(start, self._monitor)
        may_be_late = start == self._newest and self._now < end + _WAIT
        return self._now < end or (may_be_late and self._sizes[start] < _SHORT * (self._usual_rows(start) or 0))

    def _windows(self, parts: Sequence[Part], wanted: Sequence[ValidatedWindow]) -> list["WindowCells"]:
        counted = self._windows_of("suite_rows", parts, wanted)
        if not self._reads_repeats:
            return list(counted)
        pairs = zip(counted, self._windows_of("suite_repeats", parts, wanted), strict=True)
        return [replace(own, with_repeats=written) if written.n_rows > own.n_rows else own for own, written in pairs]

    def _windows_of(
        self, relation: str, parts: Sequence[Part], wanted: Sequence[ValidatedWindow]
    ) -> Iterator["WindowCells"]:
        from fairmon.monitor.suite.validation import WindowCells

        place = {each.window_start: k for k, each in enumerate(wanted)}
        window_of = np.array([place.get(part.window_start, -1) for part in parts])
        chosen = among(np.flatnonzero(window_of >= 0).tolist(), "part")
        table = self._rows.fetch(f"SELECT * FROM {relation} WHERE {chosen}")
        table = table.append_column("window", [window_of[table["part"].to_numpy()]])
        # Where the order of rows matters, it is that of time, and never that of files.
        is_ordered = any("creasing" in each.type for each in self._suite.expectations)
        order = ["window", *(["local_time", "id", *self._cells.values()] if is_ordered else [])]
        table, end = table.sort_by([(name, "ascending") for name in order]), 0
        suppliers, unread = self._suppliers(), self._unread_files()
        logs = {file.file_id: file for file in self._stored.ledger.live("predictions")}
        joined = {name for file in self._stored.ledger.live() if file.file_id not in logs for name in file.columns}
        for each, n_rows in zip(wanted, np.bincount(table["window"].to_numpy()).tolist(), strict=True):
            own = table[end : (end := end + n_rows)]
            files = {k for name in own.column_names if name.endswith("_file") for k in pc.unique(own[name]).to_pylist()}
            own_logs = [logs[k] for k in files & logs.keys()]
            headers = {tuple(file.header or ()) for file in own_logs}
            not_read = {name for name, lacking in unread.items() if lacking & files}
            # JSON has no header, and leaves out a field that has no value.
            lost = {s for file in own_logs if file.header for s in {*self._cells.values()} - {*file.columns, *joined}}
            yield WindowCells(
                start=each.window_start,
                cells=pa.table({name: own[stored].cast(pa.string()) for name, stored in self._cells.items()}),
                n_rows=n_rows,
                came={
                    name: reduce(pc.or_, (pc.is_valid(own[f"{role}_file"]) for role in roles))
                    for name, roles in suppliers.items()
                },
                unread=not_read,
                is_filling=each.is_filling,
                usual_rows=self._usual_rows(each.window_start) if each.is_filling else None,
                headers=headers if all(headers) else (),
                lost={name for name, stored in self._cells.items() if stored in lost} - not_read,
            )

    def _suppliers(self) -> dict[str, set[str]]:
        """For each column that the log itself lacks: the joined sources that have it."""
        live = self._stored.ledger.live()
        found: dict[str, set[str]] = {
            name: {file.source for file in live if stored in file.columns} for name, stored in self._cells.items()
        }
        return {name: roles for name, roles in found.items() if roles and "predictions" not in roles}

    def _unread_files(self) -> dict[str, set[int]]:
        """For each column: the files that lack it only because they had gone when the suite first named it."""
        live = self._stored.ledger.live()
        latest = {file.source: file.reading for file in sorted(live, key=lambda file: file.file_id)}
        older = [file for file in live if file.reading != latest[file.source]]
        found = {}
        for name, stored in self._cells.items():
            roles = {file.source for file in live if stored in file.columns}
            found[name] = {file.file_id for file in older if file.source in roles and stored not in file.columns}
        return found

    def _results(self, windows: Sequence["WindowCells"]) -> list[dict[str, object]]:
        from fairmon.monitor.suite.context import own_context
        from fairmon.monitor.suite.validation import SuiteValidator, refuse_unloadable

        with own_context() as context:
            refuse_unloadable(self._suite)
            outcomes = SuiteValidator(context, self._monitor, self._suite).validate(windows)
        return [
            {"window_start": window.start, "number": number, "expectation": each.type, "severity": each.severity}
            | {"column_name": each.column_name, **vars(outcomes[window.start, number])}
            for window in windows
            for number, each in enumerate(self._suite.expectations, 1)
        ]
