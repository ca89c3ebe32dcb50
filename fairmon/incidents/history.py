"""The stored totals of one model version, or of all together, as the detectors take them."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from fairmon.auditing.pooling.sums import LIST_LENGTHS
from fairmon.config import Monitor
from fairmon.config.checks import PARITY_CHECKS
from fairmon.incidents.drift.block import Block, Layout
from fairmon.metrics.arrays import Floats, sum_by
from fairmon.metrics.groups import Groups
from fairmon.sql import literal, literals
from fairmon.store.private import Store

Cell = tuple[str | None, ...]
_GROUP_WINDOWS_AT_ONCE = 20_000
_TEXTS = pa.list_(pa.string())
_NUMBERED = """
    FROM group_totals AS totals JOIN group_numbers AS numbers
    ON totals.attributes = numbers.attributes AND totals.group_values IS NOT DISTINCT FROM numbers.group_values"""


class History:
    """Windows are numbered by their position among those that have rows."""

    def __init__(self, store: Store, monitor: Monitor, version: str | None, windows: Mapping[datetime, float]) -> None:
        """`windows` gives each one's calibration tolerance."""
        self.store, self.monitor, self.version = store, monitor, version
        self.starts, self.tolerance = list(windows), np.array(list(windows.values()))
        self._returning = store.records(
            "SELECT group_values, metric, inflation, most_rows FROM returning_people "
            "WHERE monitor = $monitor AND model_version = $version ORDER BY ALL",
            version=version,
        )

    @property
    def inflations(self) -> list[tuple[Any, ...]]:
        """Those that bear on this monitor's incidents."""
        parity = (PARITY_CHECKS[check].metrics for check in self.monitor.tolerances if check in PARITY_CHECKS)
        metrics = {"residual", "selection_rate", "mean_score"}.union(*parity)
        rows = (row for row in self._returning if row["metric"] in metrics and row["inflation"] != 1)
        return [(row["group_values"], row["metric"], row["inflation"]) for row in rows]

    def find_cells(self, known: Iterable[Cell], first: int) -> None:
        """Settle the groups: those of the known cells, and of any that the windows from `first` on add."""
        is_cell = f"attributes = {literals(self.monitor.groups)}"
        found = self._query("SELECT DISTINCT group_values FROM group_totals", first, len(self.starts) - 1, is_cell)
        self.cells: list[Cell] = sorted({*known, *map(tuple, found["group_values"].to_pylist())}, key=json.dumps)
        self.layout = Layout(self.groups_of(self.cells))

    def groups_of(self, cells: Sequence[Cell]) -> Groups:
        return Groups.named(self.monitor.groups, self.monitor.families, cells)

    def blocks(self, first: int, stop: int, columns: Iterable[str]) -> Iterator[Block]:
        groups, columns = self.layout.groups, sorted(set(columns))
        cell_of = np.full(len(groups), len(self.cells))  # the other groups' sums go to a spare place
        cell_of[groups.cells] = np.arange(len(self.cells))
        step = max(_GROUP_WINDOWS_AT_ONCE // len(groups), 1)
        for begin in range(first, stop, step):
            starts = np.array(self.starts[begin : min(begin + step, stop)], "datetime64[us]")
            select = f"SELECT number, window_start, mature, {', '.join(columns)}"
            table = self._numbered(select, begin, begin + len(starts) - 1)
            group, window = table["number"].to_numpy(), np.searchsorted(starts, table["window_start"].to_numpy())
            mature = np.zeros((len(groups), len(starts)), bool)
            mature[group, window] = table["mature"].to_numpy()
            totals = {}
            for name in columns:
                values, slot = _matrix(table, name), cell_of[group] * len(starts) + window
                if self.version is None:
                    placed = sum_by(slot, values, (len(self.cells) + 1) * len(starts))
                else:
                    placed = np.zeros(((len(self.cells) + 1) * len(starts), values.shape[1]))
                    placed[slot] = values
                totals[name] = placed.reshape(-1, len(starts), values.shape[1])[:-1]
            days = (starts - starts.dtype.type(0, "us")) / np.timedelta64(1, "D")
            yield Block(begin, days, self.tolerance[begin : begin + len(starts)], mature, totals, self._inflation)

    def rows_by_window(self, group: int, first: int, last: int, *, mature: bool) -> dict[datetime, int]:
        """The windows in which a group has rows, or has labelled rows and is mature."""
        rows = "list_sum(state_rows[1:4]) * mature::INTEGER" if mature else "list_sum(state_rows)"
        table = self._numbered(f"SELECT window_start, ({rows})::BIGINT AS n", first, last, groups=[group])
        return {start: n for start, n in sorted(zip(*table.to_pydict().values(), strict=True)) if n}

    def pooled(self, groups: Sequence[int], first: int, last: int, columns: Iterable[str], *, mature: bool) -> Block:
        """One window that adds up many. In place of cells it holds `groups`, and `n_people` is the fewest possible."""
        layout, columns = self.layout, sorted({*columns, "state_rows"})
        cells = layout.groups.cells
        own_cells = cells[np.isin(layout.groups.of_cell, groups).any(axis=0)]
        select = f"SELECT number, n_people, {', '.join(columns)}"
        wanted = sorted({*groups, *own_cells.tolist()})
        table = self._numbered(select, first, last, groups=wanted, where="mature" if mature else "true")
        number = table["number"].to_numpy()
        totals = {name: sum_by(number, _matrix(table, name), len(layout)) for name in columns}
        rows = totals["state_rows"][cells].sum(axis=1)
        people = layout.total(np.ceil(rows / self._per_cell("most_rows").get("selection_rate", 1)))
        np.maximum.at(people, number, table["n_people"].to_numpy())
        totals["n_people"] = people[:, None]
        inflation = {
            metric: np.maximum(layout.total(rows * values) / np.maximum(layout.total(rows), 1), 1)[list(groups)]
            for metric, values in self._inflation.items()
        }
        chosen = {name: values[list(groups), None] for name, values in totals.items()}
        return Block(
            0, np.zeros(1), self.tolerance[last : last + 1], np.ones((len(groups), 1), bool), chosen, inflation
        )

    @cached_property
    def _inflation(self) -> dict[str, Floats]:
        return self._per_cell("inflation")

    def _per_cell(self, column: str) -> dict[str, Floats]:
        known: dict[str, dict[Cell, float]] = {}
        for row in self._returning:
            known.setdefault(row["metric"], {})[tuple(row["group_values"])] = max(row[column] or 1, 1)
        return {
            metric: np.array([values.get(cell, 1) for cell in self.cells], float) for metric, values in known.items()
        }

    @cached_property
    def _numbers(self) -> pa.Table:
        attributes, values = (pa.array(column, _TEXTS) for column in zip(*self.layout.groups.keys, strict=True))
        return pa.table({"number": np.arange(len(self.layout)), "attributes": attributes, "group_values": values})

    def _numbered(
        self, select: str, first: int, last: int, groups: Sequence[int] | None = None, where: str = "true"
    ) -> pa.Table:
        self.store.connection.register("group_numbers", self._numbers if groups is None else self._numbers.take(groups))
        table = self._query(f"{select} {_NUMBERED}", first, last, where)
        self.store.connection.unregister("group_numbers")
        return table

    def _query(self, select: str, first: int, last: int, where: str) -> pa.Table:
        conditions = [f"monitor = {literal(self.store.monitor)}", "list_sum(state_rows) > 0", where]
        if self.version is not None:
            conditions.append(f"model_version = {literal(self.version)}")
        begin = self.starts[first] if first < len(self.starts) else datetime.max
        conditions.append(f"window_start BETWEEN {literal(begin)} AND {literal(self.starts[last])}")
        return self.store.connection.sql(f"{select} WHERE {' AND '.join(conditions)}").to_arrow_table()


def _matrix(table: pa.Table, name: str) -> Floats:
    column = table[name].combine_chunks()
    values = column.flatten() if name in LIST_LENGTHS else column
    return np.asarray(values.to_numpy(), float).reshape(len(table), LIST_LENGTHS.get(name, 1))
