"""Compute metrics and verdicts for the windows that need it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from math import isclose

import numpy as np
import pyarrow as pa

from fairmon.auditing.verdicts.judge import score_tolerance
from fairmon.auditing.verdicts.stored import NEEDED_COLUMNS
from fairmon.auditing.verdicts.verdict import FAIL
from fairmon.config.clock import window_step
from fairmon.config.monitor import WINDOWS_PER_YEAR
from fairmon.engines.stored.parts import PART_COLUMNS, Part, numbered
from fairmon.errors import InputError
from fairmon.ingest.confidence import refuse_confidence
from fairmon.ingest.typed import covariate_columns
from fairmon.metrics.arrays import Ints
from fairmon.metrics.kernel import Measurement
from fairmon.metrics.totals import BIN_EDGES, Totals
from fairmon.monitor.amount_tolerance import amount_tolerances
from fairmon.monitor.estimated_windows import SpanFits
from fairmon.monitor.labelled_share import find_shortages, stored_shortages
from fairmon.monitor.loading.account import SHARED_ID_REASON
from fairmon.monitor.loading.stray_times import first_real_window
from fairmon.monitor.people import update_returning_people
from fairmon.monitor.results import JudgedWindows, judge_windows, origins, window_totals
from fairmon.monitor.stored_rows import StoredRows
from fairmon.monitor.tallies import tallies_of
from fairmon.progress import Progress
from fairmon.sql import literal, query
from fairmon.store.held_windows import held_windows
from fairmon.store.private import Store

MAX_WINDOWS = 200_000
_RESULT_TABLES = (
    "window_totals",
    "group_totals",
    "pair_totals",
    "group_estimates",
    "check_results",
)
# These are the same for all classes. The last class to compute a window leaves them.
_ORIGIN_TABLES = ("provenance", "join_coverage")
_FIRST_LABELS = 2000
_IN_PARTS = f"({PART_COLUMNS}) IN (SELECT {PART_COLUMNS} FROM chosen_parts)"


class Windows:
    """One run's work on the windows of a binary monitor, or of the class that the store is showing."""

    def __init__(self, store: Store, stored: StoredRows, run_id: int, labels_until: datetime) -> None:
        self.store, self.stored, self.run_id, self.labels_until = store, stored, run_id, labels_until
        self.rows, self.monitor = stored.rows, stored.monitor
        self.computed: set[Part] = set()
        self.removed: set[Part] = set()
        self.expired = self._stored("expired")
        self._shortages = stored_shortages(store)
        self._held = set(held_windows(store) if self.monitor.suite else ())
        self._has_low_scores = False
        self._tallies = tallies_of(self.monitor)
        self._fits = self.monitor.estimated and SpanFits(store, stored, self._choose, self._measured_rows())

    def update(self, touched: set[Part], *, everything: bool) -> None:
        """Compute the windows whose rows changed, then those whose maturity or default tolerance did."""
        if everything:
            self._clear(sorted(self._stored("NOT expired")))
            touched = set(self._sizes("true"))
        if first := first_real_window(self.store):
            touched = {part for part in touched if part.window_start >= first}
        self._check_span(touched | self._stored("true"))
        if self._fits:
            touched = self._fits.affected_by(touched - self.expired, self._sizes("true") if touched else {})
        self._compute(touched | self._stored(f"labels_complete <> ({self._labels_complete()})"))
        self._refuse_confidence()
        outdated = {part for part, (now, stored) in self._tolerances().items() if not isclose(now, stored)}
        self._compute(outdated)
        self._compute(self._with_other_shortages())
        update_returning_people(
            self.store, self.stored, self.computed, self.removed, lambda parts: self.stored.select(self._choose(parts))
        )

    def check_results(self) -> pa.Table:
        """The verdicts that this run computed, without the text and lists that a suite would spend long hashing.

        Only a failure has its group, as JSON, and only if the group is large enough to be named wherever that goes.
        """
        self._choose(sorted(self.computed))
        is_named = f"status = '{FAIL}' AND n >= {self.monitor.min_cell}"
        key = f"if({is_named}, to_json([attributes, group_values])::VARCHAR, NULL)"
        columns = f"{', '.join(NEEDED_COLUMNS)}, obstacle, {key} AS group_key"
        return self.store.connection.sql(f"SELECT {columns} FROM own(check_results) WHERE {_IN_PARTS}").to_arrow_table()

    def _stored(self, condition: str) -> set[Part]:
        sql = f"SELECT {PART_COLUMNS} FROM own(window_totals) WHERE {condition}"
        return {Part(*row) for row in self.store.tuples(sql)}

    def _sizes(self, condition: str) -> dict[Part, int]:
        """How many rows are stored for each part, repeats included."""
        found = self.rows.tuples(
            f"SELECT {self.rows.window_start}, model_version, count(*) FROM {self.rows.inside} "
            f"WHERE time IS NOT NULL AND {condition} GROUP BY 1, 2"
        )
        return {Part(start, version): count for start, version, count in found}

    def _check_span(self, parts: set[Part]) -> None:
        spans: dict[str, list[datetime]] = {}
        for part in sorted(parts):
            spans.setdefault(part.model_version, []).append(part.window_start)
        years = sum((starts[-1] - starts[0]).total_seconds() for starts in spans.values()) / (365.25 * 86400)
        if years * WINDOWS_PER_YEAR[self.monitor.window] + len(spans) > MAX_WINDOWS:
            raise InputError(
                f"Column {self.monitor.time!r} runs from {min(parts).window_start} to {max(parts).window_start} in "
                f"{len(spans):,} model version(s), which is more than the limit of {MAX_WINDOWS:,} windows. "
                "Correct the times, or use a longer window."
            )

    def _labels_complete(self) -> str:
        if self.monitor.delay is None:
            return "NULL::BOOLEAN"
        end = f"window_start + {window_step(self.monitor)}"
        return f"{end} + to_seconds({self.monitor.delay.total_seconds()}) <= TIMESTAMP '{self.labels_until}'"

    def _refuse_confidence(self) -> None:
        """By the first labels alone. Where those followed the score, later ones that do not are a drift."""
        if (monitor := self.monitor).task != "binary" or monitor.class_name:
            return
        if self._has_low_scores or self.expired or monitor.raw_score or monitor.score_of or not monitor.score:
            return
        earlier = "sum(n_labelled) OVER (ORDER BY window_start, model_version) - n_labelled"
        first = sorted(self._stored(f"n_labelled > 0 QUALIFY {earlier} < {_FIRST_LABELS}"))
        if self.computed.intersection(first):
            self.rows.keep("counted_rows", self.stored.select(self._choose(first)))
            sums = [[array.sum(axis=0) for array in vars(found.totals).values()] for found in self._measure()]
            refuse_confidence(monitor, Totals(*(np.sum(arrays, axis=0)[None] for arrays in zip(*sums, strict=True))))

    def _measure(self) -> Iterable[Measurement]:
        return self.rows.measure(self._measured_rows(), self.monitor, self.stored.encodings.vocabulary)

    def _measured_rows(self) -> str:
        roles = ["score", "label", "decision", "weight", "person", *(["treated"] if self.monitor.treated else [])]
        groups = [f"g{k}" for k in range(len(self.monitor.attributes))]
        columns = ", ".join([*roles, *groups, *covariate_columns(self.monitor).values()])
        return f"SELECT part, {columns} FROM counted_rows WHERE NOT is_broken"

    def _with_other_shortages(self) -> set[Part]:
        """The labels of earlier windows set how many a window needs, so they are known only once it is stored."""
        before, self._shortages = self._shortages, find_shortages(self.store, self.monitor)
        if not (starts := {shortage.window_start for shortage in before ^ self._shortages}):
            return set()
        self.store.clear("label_shortages")
        self.store.write("label_shortages", [shortage._asdict() for shortage in self._shortages])
        return {part for part in self._stored("labels_complete IS NOT false") if part.window_start in starts}

    def _tolerances(self) -> dict[Part, tuple[float, float]]:
        """For each stored window: the tolerance that its history gives, and the one that it was judged by."""
        if self.monitor.is_regression:
            return amount_tolerances(self.store, self.monitor)
        history = self.store.tuples(query("outcome_history"))
        current = score_tolerance(self.monitor, *(np.array([row[k] for row in history], float) for k in (2, 3)))
        return {Part(row[1], row[0]): (now, row[4]) for row, now in zip(history, current.tolist(), strict=True)}

    def _choose(self, parts: Sequence[Part]) -> pa.Table:
        """Number the parts, as the table `chosen_parts`."""
        self.store.connection.register("chosen_parts", numbered(parts, [None] * len(parts)))
        sql = f"SELECT {self._labels_complete()} FROM chosen_parts ORDER BY part"
        return numbered(parts, [complete for (complete,) in self.store.connection.execute(sql).fetchall()])

    def _clear(self, parts: Sequence[Part]) -> None:
        self._choose(parts)
        self.removed |= (stored := self._stored(_IN_PARTS))
        for table in _RESULT_TABLES if stored else ():
            self.store.clear(table, _IN_PARTS)
        for table in _ORIGIN_TABLES if stored or self.store.class_name is not None else ():
            self.store.clear(table, _IN_PARTS)
        for kept in self._tallies:
            self.store.clear(kept.TABLE, _IN_PARTS)

    def _compute(self, parts: Iterable[Part]) -> None:
        if not (wanted := sorted(set(parts) - self.expired)):
            return
        self._clear(wanted)
        sizes = self._sizes(f"time >= TIMESTAMP '{wanted[0].window_start - timedelta(days=2)}'")
        present = [part for part in wanted if part in sizes]
        n_rows = np.array([sizes[part] for part in present], np.int64)
        progress = Progress(f"{self.store.monitor}: computing", len(present), "windows")
        # Judging needs no database, so it goes on while the last batch is stored and the next is measured.
        with progress, ThreadPoolExecutor(1) as judging:
            done, under_way = 0, []
            for batch in self.stored.in_batches(present, n_rows):
                for job in self._measure_batch(batch):
                    under_way.append(judging.submit(job))
                    if len(under_way) > 1:
                        self._save(under_way.pop(0).result())
                progress.reach(done := done + len(batch))
            for last in under_way:
                self._save(last.result())

    def _measure_batch(self, parts: Sequence[Part]) -> Iterator[Callable[[], JudgedWindows]]:
        """Store the windows' totals and origins, and yield the jobs that judge them."""
        measure = self._fits.measuring(parts) if self._fits else self._measure
        rows, keys = self.rows, self._choose(parts)
        rows.keep("counted_rows", self.stored.select(keys))
        files = ", ".join(f"{role}_file" for role in self.monitor.feeds)
        tally = rows.fetch(
            f"SELECT part, {files}, is_broken, count(*) AS n_rows, count(CASE WHEN has_bad_label THEN 1 END) "
            f"AS n_bad_labels FROM counted_rows GROUP BY part, {files}, is_broken"
        )
        n_broken, n_placed = np.zeros((2, len(parts)), np.int64)
        for part, is_broken, count in zip(
            *(tally[name].to_pylist() for name in ("part", "is_broken", "n_rows")), strict=True
        ):
            (n_broken if is_broken else n_placed)[part] += count
        if not n_placed.any():
            return
        shared_ids = (
            f"own(quarantine) JOIN chosen_parts USING ({PART_COLUMNS}) WHERE reason = {literal(SHARED_ID_REASON)}"
        )
        for part, count in self.store.tuples(f"SELECT part, count(*) FROM {shared_ids} GROUP BY part"):
            n_broken[part] += count
        for measured in measure():
            self._has_low_scores |= bool(measured.totals.histogram[:, BIN_EDGES < 0.5].any())
            whole = _with_broken_lines(measured, n_broken)
            self.store.append("window_totals", window_totals(whole, self.monitor, keys))
            known = self._tolerances()
            tolerance = np.array([known.get(part, (np.nan,))[0] for part in parts])
            yield partial(judge_windows, whole, self.monitor, keys, tolerance, self._shortages, self._held)
        for table, found in origins(self.store.connection, tally, keys, list(self.monitor.feeds), self.run_id).items():
            self.store.append(table, found)
        for kept in self._tallies:
            kept.save(self.store, self.stored)
        self.computed.update(part for part, count in zip(parts, n_placed, strict=True) if count)

    def _save(self, judged: JudgedWindows) -> None:
        self.store.connection.register("judged", judged.windows)
        same_part = " AND ".join(f"window_totals.{name} = judged.{name}" for name in Part._fields)
        assignments = "tolerance = judged.tolerance, mature = judged.mature FROM judged"
        self.store.update("window_totals", assignments, same_part)
        for table, rows in judged.tables.items():
            self.store.append(table, rows)


def _with_broken_lines(measured: Measurement, n_broken: Ints) -> Measurement:
    """A line that cannot be read is in no group but everyone."""
    groups = measured.groups
    return replace(measured, rejected=measured.rejected + n_broken[groups.part] * groups.is_everyone)
