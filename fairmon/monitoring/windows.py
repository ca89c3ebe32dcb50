"""Compute metrics and verdicts for the windows that need it."""

import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, fields
from datetime import datetime
from math import isclose

import numpy as np
import pyarrow as pa

from fairmon.config import Monitor
from fairmon.engines.duckdb import gather
from fairmon.engines.spark import measure_on_spark
from fairmon.errors import InputError, listing
from fairmon.ingest.vocabulary import Vocabulary
from fairmon.metrics.arrays import batches
from fairmon.metrics.kernel import Measurement
from fairmon.monitoring.clock import Part, window_step
from fairmon.monitoring.people import update_returning_people
from fairmon.monitoring.results import group_totals, judged_tables, window_totals
from fairmon.monitoring.vocabulary import stored_vocabulary
from fairmon.spec import AuditSpec
from fairmon.sql import query
from fairmon.store.private import Store
from fairmon.verdicts.judge import judge, score_tolerance

_RESULT_TABLES = ("window_totals", "group_totals", "group_metrics", "check_results")
_ROWS_AT_ONCE, _CELLS_AT_ONCE = 5_000_000, 30_000
_IN_PARTS = "(model_version, window_start) IN (SELECT model_version, window_start FROM parts)"
logger = logging.getLogger("fairmon")


class Windows:
    """One run's work on a monitor's windows."""

    def __init__(self, store: Store, monitor: Monitor, now: datetime) -> None:
        self.store, self.monitor, self.now = store, monitor, now
        self.vocabulary, self._n_cells = stored_vocabulary(store, monitor)
        self.computed: set[Part] = set()

    def update(self, touched: set[Part]) -> None:
        """Compute the windows whose rows changed, then those whose maturity or default tolerance did."""
        if self._settings_changed():
            for table in _RESULT_TABLES:
                self.store.clear(table)
            touched = self._parts(f"SELECT DISTINCT window_start, model_version FROM {self.store.log}")
        self._compute(touched | self._newly_complete())
        self._compute(part for part, (now, stored) in self._tolerances().items() if not isclose(now, stored))
        if not self.store.records("FROM window_totals WHERE monitor = $monitor AND weight > 0 LIMIT 1"):
            needed = listing(self.monitor.required_columns)
            raise InputError(f"predictions: no row has a usable value in each of {needed}.")
        if self.computed:
            update_returning_people(self.store, self.monitor, self.vocabulary)
        self.store.clear("windows")
        self.store.execute(query("fill_windows", step=window_step(self.monitor)), now=self.now)

    def check_results(self) -> pa.Table:
        """The verdicts that this run computed, without the text and lists that a suite would spend long hashing."""
        self._select(sorted(self.computed))
        columns = "check_name, ci_low, tolerance, status"
        sql = f"SELECT {columns} FROM check_results WHERE monitor = $monitor AND {_IN_PARTS}"
        return self.store.connection.sql(sql, params={"monitor": self.store.monitor}).to_arrow_table()

    def _settings_changed(self) -> bool:
        keys = [*(key.name for key in fields(AuditSpec)), "window", "timezone", "label_delay"]
        settings = json.dumps({key: getattr(self.monitor, key) for key in keys})
        before = self.store.replace_setting("auditing", settings)
        words = self.store.replace_setting("vocabulary", json.dumps(asdict(self.vocabulary), sort_keys=True))
        if before is None or words is None:
            return True
        old, new = json.loads(before), json.loads(settings)
        changed = [key for key in new if old.get(key) != new[key]]
        if not changed and _reads_differently(Vocabulary(**json.loads(words)), self.vocabulary):
            changed = ["the commonest spelling of a value"]
        if changed:
            logger.info("%s: %s changed, so every window is computed again.", self.store.monitor, ", ".join(changed))
        return bool(changed)

    def _parts(self, sql: str, **values: object) -> set[Part]:
        return {Part(*row) for row in self.store.connection.execute(sql, values).fetchall()}

    def _labels_complete(self) -> str:
        if self.monitor.delay is None:
            return "NULL::BOOLEAN"
        return f"window_start + {window_step(self.monitor)} <= TIMESTAMP '{self.now - self.monitor.delay}'"

    def _newly_complete(self) -> set[Part]:
        return self._parts(
            "SELECT window_start, model_version FROM window_totals "
            f"WHERE monitor = $monitor AND labels_complete <> ({self._labels_complete()})",
            monitor=self.store.monitor,
        )

    def _tolerances(self) -> dict[Part, tuple[float, float]]:
        """For each stored window: the tolerance that its history gives, and the one that it was judged by."""
        history = self.store.execute(query("outcome_history")).fetchall()
        current = score_tolerance(self.monitor, *(np.array([row[k] for row in history], float) for k in (2, 3)))
        return {Part(row[1], row[0]): (now, row[4]) for row, now in zip(history, current.tolist(), strict=True)}

    def _select(self, parts: Sequence[Part]) -> pa.Table:
        """Number the parts, as the table `parts`."""
        table = pa.table(
            {
                "model_version": pa.array([part.model_version for part in parts], pa.string()),
                "window_start": pa.array([part.window_start for part in parts], pa.timestamp("us")),
                "part": np.arange(len(parts)),
            }
        )
        self.store.connection.register("parts", table)
        return table

    def _compute(self, parts: Iterable[Part]) -> None:
        if not (wanted := sorted(parts)):
            return
        self._select(wanted)
        for table in _RESULT_TABLES:
            self.store.clear(table, _IN_PARTS)
        sizes = self.store.connection.execute(
            f"SELECT window_start, model_version, count(*) FROM {self.store.log} "
            f"WHERE NOT superseded AND {_IN_PARTS} GROUP BY ALL ORDER BY ALL"
        ).fetchall()
        present = [Part(start, version) for start, version, _ in sizes]
        n_rows = np.array([count for _, _, count in sizes], np.int64)
        cost = np.maximum(n_rows, np.minimum(n_rows, self._n_cells) * (_ROWS_AT_ONCE // _CELLS_AT_ONCE))
        for batch in batches(cost, _ROWS_AT_ONCE):
            keys = self._select(present[batch])
            rows = f"(FROM {self.store.log} JOIN parts USING (model_version, window_start) WHERE NOT superseded)"
            for measured in self._measure(rows):
                self._save(measured, present[batch], keys)
        self.computed.update(present)

    def _measure(self, rows: str) -> Iterable[Measurement]:
        connection, monitor = self.store.connection, self.monitor
        if monitor.engine == "spark":
            return measure_on_spark(connection, rows, monitor, self.vocabulary, monitor.master)
        return [gather(connection, rows, monitor, part="part").measure(self.vocabulary)]

    def _save(self, measured: Measurement, parts: Sequence[Part], keys: pa.Table) -> None:
        store, monitor = self.store, self.monitor
        complete = store.connection.execute(f"SELECT {self._labels_complete()} FROM parts ORDER BY part").fetchall()
        labels_complete = None if monitor.delay is None else np.array(complete, bool)[:, 0]
        store.append("window_totals", window_totals(measured, keys, labels_complete))
        known = self._tolerances()
        tolerance = np.array([known.get(part, (np.nan,))[0] for part in parts])
        advice = (
            "Set label_delay to say when a window's labels are complete."
            if monitor.delay is None
            else f"The label_delay of {monitor.label_delay} has not passed."
        )
        judgement = judge(measured, monitor, tolerance, labels_complete=labels_complete, immature_advice=advice)
        everyone = measured.groups.is_everyone
        part = measured.groups.part[everyone]
        judged = keys.take(part).append_column("tolerance", [tolerance[part]])
        store.connection.register("judged", judged.append_column("mature", [~judgement.immature[everyone]]))
        store.execute(
            "UPDATE window_totals AS totals SET tolerance = judged.tolerance, mature = judged.mature FROM judged "
            "WHERE monitor = $monitor AND totals.model_version = judged.model_version "
            "AND totals.window_start = judged.window_start"
        )
        for table, rows in judged_tables(judgement, keys).items():
            store.append(table, rows)
        store.append("group_totals", group_totals(measured, keys, ~judgement.immature))


def _reads_differently(before: Vocabulary, now: Vocabulary) -> bool:
    pairs: list[tuple[Mapping[str, object], Mapping[str, object]]]
    pairs = [(before.labels, now.labels), (before.decisions, now.decisions)]
    pairs += zip(before.spellings, now.spellings, strict=True)
    return any(new.get(key, value) != value for old, new in pairs for key, value in old.items())
