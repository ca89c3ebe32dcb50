"""The table `score_totals`: each window's weights by cell, score bin and decision, for performance estimates.

With a label_delay it is summed along with the windows' metrics. Otherwise it is filled only once a window awaits
labels, so that a monitor whose labels come with its predictions pays nothing for it.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from math import log2, sqrt

import numpy as np
import pyarrow as pa

from fairmon.auditing.pooling.reading import Cell, Times, read_totals
from fairmon.config import Monitor
from fairmon.config.performance import estimable_metrics
from fairmon.engines.stored.parts import PART_COLUMNS, Part, numbered
from fairmon.incidents.history import Population
from fairmon.metrics.arrays import Bools, Floats, Ints, as_numpy, divide
from fairmon.metrics.groups import Groups
from fairmon.metrics.performance.totals import BIN_WIDTH, BINS, ScoreTotals
from fairmon.monitor.cell_sums import cell_sums
from fairmon.monitor.stored_rows import StoredRows
from fairmon.sql import literal, query
from fairmon.store.held_windows import HELD_WINDOWS
from fairmon.store.private import Store

TABLE = "score_totals"
_SCALES, _ROWS_FOR_SCALE = "scales of raw scores", 1000


def is_kept(monitor: Monitor) -> bool:
    return monitor.delay is not None and bool(estimable_metrics(monitor))


def save(store: Store, stored: StoredRows) -> None:
    monitor = stored.monitor
    if (position := _position(store, monitor)) is None:
        return  # `fill` comes to these windows.
    score_bin = f"least(greatest(floor({position} / {BIN_WIDTH}) + {BINS // 2}, 0), {BINS - 1})"
    slot = f"CAST(2 * {score_bin} + {'decision' if monitor.has_decision else 0} AS SMALLINT)"
    weight = "weight" if monitor.weight else "CAST(1 AS DOUBLE)"
    counted = {"weight": "true", "labelled": "label IS NOT NULL", "positive": "label = 1"}
    sums = {f"{name}_sum": f"CASE WHEN {rows} THEN {weight} ELSE 0 END" for name, rows in counted.items()}
    store.append_query(TABLE, query("score_lists", sums=cell_sums(store, stored, {"slot": slot}, sums)))


def _position(store: Store, monitor: Monitor) -> str | None:
    """SQL for where a row's score lies among the bins. Raw scores have none until their model version has a scale."""
    if monitor.has_probabilities:
        return "ln(greatest(score, 1e-9) / greatest(1 - score, 1e-9))"
    scales, cases = _scales(store), []
    for version, parts in store.tuples("SELECT model_version, list(part) FROM chosen_parts GROUP BY ALL"):
        if version not in scales:
            return None
        centre, unit = (f"CAST('{number!r}' AS DOUBLE)" for number in scales[version])
        cases.append(f"WHEN part IN ({', '.join(map(str, parts))}) THEN (score - {centre}) / {unit}")
    return f"2 * asinh(CASE {' '.join(cases)} END)"


def _scales(store: Store) -> dict[str, list[float]]:
    return dict(json.loads(store.setting(_SCALES) or "{}"))


def follow_scales(store: Store) -> None:
    """A version's first rows set the bins of its raw scores, so that the bins do not depend on when rows came."""
    before, scales = _scales(store), {}
    first_scores = query("first_scores", n_rows=_ROWS_FOR_SCALE, held=HELD_WINDOWS)
    for version, mean, mean_square, has_expired in store.tuples(first_scores):
        # Round numbers keep the bins still when a few rows come late.
        unit = 2.0 ** round(log2(sqrt(max(mean_square - mean**2, 1e-12 * mean**2)) or 1))
        scales[version] = before[version] if has_expired and version in before else [round(mean / unit) * unit, unit]
        if scales[version] != before.get(version):
            store.clear(TABLE, f"model_version = {literal(version)}")
    store.replace_setting(_SCALES, json.dumps(scales))


def clear_windows(store: Store, table: str, parts: Collection[Part]) -> None:
    if parts:
        store.register("cleared_parts", numbered(list(parts), [None] * len(parts)))
        store.clear(table, f"({PART_COLUMNS}) IN (SELECT {PART_COLUMNS} FROM cleared_parts)")


def digests(store: Store) -> dict[Part, int]:
    """For each window that has totals: a number that changes with its rows, but not with their labels."""
    found = store.tuples(f"SELECT {PART_COLUMNS}, bit_xor(digest) FROM own({TABLE}) GROUP BY ALL")
    return {Part(*part): digest for *part, digest in found}


def fill(store: Store, stored: StoredRows, n_rows: Mapping[Part, int], complete: Mapping[Part, bool | None]) -> None:
    """Sum the windows in `n_rows` from their stored rows. `complete` is their `labels_complete`."""
    parts = sorted(n_rows)
    for batch in stored.in_batches(parts, np.array([n_rows[part] for part in parts], np.int64)):
        keys = numbered(batch, [complete[part] for part in batch])
        store.connection.register("chosen_parts", keys)
        stored.rows.keep("counted_rows", stored.select(keys))
        save(store, stored)


@dataclass(frozen=True)
class StoredScores:
    """Some windows of one model version, numbered in order of time."""

    groups: Groups
    days: Floats
    totals: ScoreTotals  # in order of window
    n_rows: Floats  # window x group
    n_people: Floats
    real_auc: Floats  # everyone's, in each window
    is_mature: Bools  # for each entry of `totals`: no group that holds its cell lacks labels

    @classmethod
    def read(cls, store: Store, monitor: Monitor, version: str, starts: Sequence[datetime]) -> "StoredScores":
        times = np.array(starts, "datetime64[us]")
        store.register("read_windows", pa.table({"window_start": times}))
        where = f"model_version = {literal(version)} AND window_start BETWEEN {literal(starts[0])} AND "
        where += f"{literal(starts[-1])} AND window_start IN (FROM read_windows)"
        stored = read_totals(store, where, lists=["state_rows", "state_weight", "state_squares"])
        crossing = monitor.key_attributes
        population = Population.of((values for names, values in stored.keys if names == crossing), monitor)
        groups, sums = population.membership.groups, stored.totals
        place = np.searchsorted(times, stored.period), stored.group_in(groups)
        n_rows, n_people, per_row, waits = np.zeros((4, len(starts), len(groups)))
        n_rows[place], n_people[place], waits[place] = sums.n_rows, sums.n_people, ~stored.mature & (sums.n_rows > 0)
        # At worst, one person's rows all have the same outcome.
        per_row[place] = divide(
            sums.state_squares.sum(axis=1) * sums.n_rows, sums.state_weight.sum(axis=1) * sums.n_people
        )

        window, cell, slot, weight, labelled, positive = _entries(store, where, times, population.cells)
        totals = ScoreTotals(window, cell, slot, weight, labelled, positive, per_row[:, groups.cells][window, cell])
        is_mature = waits[:, groups.of_cell].sum(axis=1) == 0
        days = (times - times[0]) / np.timedelta64(1, "D")
        of_everyone = f"own(group_metrics) WHERE metric = 'auc' AND attributes = [] AND {where}"
        auc = dict(store.tuples(f"SELECT window_start, value FROM {of_everyone}"))
        real_auc = np.array([auc.get(start) for start in starts], float)
        return cls(groups, days, totals, n_rows, n_people, real_auc, is_mature[window, cell])

    def of_windows(self, windows: Ints, *, mature: bool = False) -> ScoreTotals:
        """`windows` are in order."""
        span = slice(*np.searchsorted(self.totals.window, [windows[0], windows[-1] + 1]))
        totals, is_chosen = self.totals.only(span), np.bincount(windows) > 0
        kept = is_chosen[totals.window] & (self.is_mature[span] | (not mature))
        return totals if kept.all() else totals.only(kept)


def _entries(
    store: Store, where: str, starts: Times, cells: Sequence[Cell]
) -> tuple[Ints, Ints, Ints, Floats, Floats, Floats]:
    """The first six fields of ScoreTotals, in order of window."""
    numbers = {"cell": np.arange(len(cells)), "group_values": pa.array(cells, pa.list_(pa.string()))}
    store.register("read_cells", pa.table(numbers))
    lists = ", ".join(f"unnest({name}) AS {name}" for name in ("weight", "labelled", "positive"))
    table = store.connection.sql(
        f"SELECT epoch_us(window_start) AS start, cell, unnest(slot)::BIGINT AS slot, {lists} "
        f"FROM own({TABLE}) JOIN read_cells USING (group_values) WHERE {where}"
    ).to_arrow_table()
    start, cell, slot = (as_numpy(column, np.int64) for column in table.columns[:3])
    order = np.argsort(start, kind="stable")
    weight, labelled, positive = (as_numpy(column, np.float64)[order] for column in table.columns[3:])
    return np.searchsorted(starts.view(np.int64), start[order]), cell[order], slot[order], weight, labelled, positive
