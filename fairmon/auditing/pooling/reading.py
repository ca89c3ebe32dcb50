"""The one reader of the tables `group_totals` and `returning_people`. It loads no pandas."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fairmon.auditing.pooling.totals import AMOUNT_LIST_LENGTHS, LIST_LENGTHS, TREATED_LENGTHS, GroupTotals
from fairmon.config.read_spec import ReadSpec
from fairmon.metrics.arrays import Bools, Floats, Ints, as_numpy, divide
from fairmon.metrics.groups import Groups
from fairmon.metrics.people import WITH_AMOUNTS
from fairmon.sql import literal
from fairmon.store.tables import MonitorTables

Cell = tuple[str | None, ...]
Times = NDArray[np.datetime64]
_LENGTHS = LIST_LENGTHS | TREATED_LENGTHS | AMOUNT_LIST_LENGTHS
# With this list, the rows of estimated groups are read as they are expected, and not rounded.
ESTIMATE_SUMS = "estimate_sums"
_NUMBERS = [column.name for column in fields(GroupTotals) if column.name not in (*_LENGTHS, ESTIMATE_SUMS)]


@dataclass(frozen=True)
class StoredTotals:
    """One entry for each model version, period, group and state of maturity, in no set order."""

    versions: list[str]
    version: Ints  # its place in `versions`
    keys: list[tuple[tuple[str, ...], Cell]]  # each group's attributes, and their values
    key: Ints  # its place in `keys`
    period: Times
    first_window: Times
    last_window: Times
    n_windows: Ints
    mature: Bools
    totals: GroupTotals

    def __len__(self) -> int:
        return len(self.key)

    def only(self, where: Bools) -> "StoredTotals":
        columns = ((column.name, getattr(self, column.name)) for column in fields(self))
        kept: dict[str, Any] = {name: values[where] for name, values in columns if isinstance(values, np.ndarray)}
        return replace(self, **kept, totals=self.totals.map(lambda values: values[where]))

    def group_in(self, groups: Groups) -> Ints:
        """Each entry's place among groups of one part, or -1."""
        place = {(tuple(names), tuple(values)): k for k, (names, values) in enumerate(groups.keys)}
        return np.array([place.get(key, -1) for key in self.keys], np.int64)[self.key]


def between(start: datetime | None, end: datetime | None) -> str:
    """SQL for the windows that start from `start` and before `end`."""
    return f"window_start >= {literal(start or datetime.min)} AND window_start < {literal(end or 'infinity')}"


def with_treated_list(spec: ReadSpec, lists: Iterable[str] = LIST_LENGTHS) -> tuple[str, ...]:
    return with_estimate_list(spec, (*lists, *(TREATED_LENGTHS if spec.treated else ())))


def with_estimate_list(spec: ReadSpec, lists: Iterable[str]) -> tuple[str, ...]:
    return (*lists, *([ESTIMATE_SUMS] if spec.estimated else ()))


def all_lists(spec: ReadSpec, lists: Iterable[str] = LIST_LENGTHS) -> tuple[str, ...]:
    """`lists`, and the further list columns that this monitor has."""
    return (*with_treated_list(spec, lists), *(AMOUNT_LIST_LENGTHS if spec.is_regression else ()))


def read_totals(
    tables: MonitorTables,
    where: str = "true",
    *,
    by: str | list[datetime] | None = "window",
    lists: Iterable[str] = LIST_LENGTHS,
) -> StoredTotals:
    """The rows that match `where`, for each window, for each period such as "week", or added up if `by` is None.

    A list of times cuts the rows into periods. Of the list columns, only `lists` are read.
    """
    wanted, lengths, source = sorted(set(lists)), _LENGTHS, "own(group_totals)"
    if ESTIMATE_SUMS in wanted:
        size = tables.value(f"SELECT len({ESTIMATE_SUMS}) FROM {source} WHERE estimated LIMIT 1") or 1
        filled = f"coalesce(expected_rows, state_rows) AS state_rows, coalesce({ESTIMATE_SUMS}, {[0.0] * size})"
        lengths, source = (
            lengths | {ESTIMATE_SUMS: size},
            f"(SELECT * REPLACE ({filled} AS {ESTIMATE_SUMS}) FROM {source})",
        )
    group = "to_json([attributes, group_values])::VARCHAR AS key"
    if by == "window":
        times = [f"epoch_us(window_start) AS {name}" for name in ("period", "first_window", "last_window")]
        times.append("1::BIGINT AS n_windows")
        sums = [*(f"{name}::DOUBLE AS {name}" for name in _NUMBERS), *(f"{n}::DOUBLE[] AS {n}" for n in wanted)]
    else:
        if isinstance(by, list):
            period = f"({' + '.join(f'(window_start >= {literal(cut)})::BIGINT' for cut in by)})"
        else:
            period = f"epoch_us(date_trunc({literal(by)}, window_start)::TIMESTAMP)" if by else "0::BIGINT"
        times = [
            f"{period} AS period",
            "epoch_us(min(window_start)) AS first_window",
            "epoch_us(max(window_start)) AS last_window",
            "count(*) AS n_windows",
        ]
        sums = [f"{'max' if name == 'n_people' else 'sum'}({name})::DOUBLE AS {name}" for name in _NUMBERS]
        sums += [f"[{', '.join(f'sum({n}[{k + 1}])' for k in range(lengths[n]))}]::DOUBLE[] AS {n}" for n in wanted]
    selected = ", ".join(["model_version", group, "mature::TINYINT AS mature", *times, *sums])
    rows = f"(FROM {source} WHERE {where})"
    for name in TREATED_LENGTHS.keys() & wanted:  # It is null in windows from before `treated` was named.
        rows = f"(SELECT * REPLACE (coalesce({name}, {[0.0] * _LENGTHS[name]}) AS {name}) FROM {rows})"
    table = tables.connection.sql(
        f"SELECT {selected} FROM {rows} {'' if by == 'window' else 'GROUP BY ALL'}"
    ).to_arrow_table()

    (versions, version), (keys, key) = _distinct(table["model_version"]), _distinct(table["key"])
    columns = {name: as_numpy(table[name], np.float64) for name in _NUMBERS}
    columns |= {name: np.empty((len(table), 0)) for name in LIST_LENGTHS}
    for name in wanted:
        entries = pa.chunked_array([chunk.flatten() for chunk in table[name].chunks], pa.float64())
        columns[name] = as_numpy(entries, np.float64).reshape(len(table), lengths[name])
    return StoredTotals(
        versions=versions,
        version=version,
        keys=[(tuple(names), tuple(values)) for names, values in map(json.loads, keys)],
        key=key,
        period=_times(table["period"]),
        first_window=_times(table["first_window"]),
        last_window=_times(table["last_window"]),
        n_windows=as_numpy(table["n_windows"], np.int64),
        mature=as_numpy(table["mature"], np.int8) == 1,
        totals=GroupTotals(**columns),
    )


def _distinct(column: pa.ChunkedArray) -> tuple[list[str], Ints]:
    encoded = column.combine_chunks().dictionary_encode()
    return encoded.dictionary.to_pylist(), as_numpy(pa.chunked_array([encoded.indices]), np.int32).astype(np.int64)


def _times(column: pa.ChunkedArray) -> Times:
    return as_numpy(column, np.int64).view("datetime64[us]")


@dataclass(frozen=True)
class ReturningPeople:
    """For each cell: how much people with many rows multiply each mean's variance, and the most rows of one person."""

    inflation: dict[str, Floats]
    most_rows: Floats

    @classmethod
    def read(cls, tables: MonitorTables, cells: Sequence[tuple[str | None, Cell]]) -> "ReturningPeople":
        """Each cell comes with its model version, or with None for all versions together."""
        inflation, most_rows = {metric: np.ones(len(cells)) for metric in WITH_AMOUNTS}, np.ones(len(cells))
        places: dict[tuple[str | None, Cell], list[int]] = {}
        for k, versioned_cell in enumerate(cells):
            places.setdefault(versioned_cell, []).append(k)
        for row in tables.records("FROM own(returning_people)"):
            of_metric, cell = inflation[row["metric"]], tuple(row["group_values"])
            for version, suffix in ((row["model_version"], ""), (None, "_all_versions")):
                place = places.get((version, cell), [])
                of_metric[place] = np.maximum(of_metric[place], row[f"inflation{suffix}"] or row["inflation"] or 1)
                most_rows[place] = np.maximum(most_rows[place], row[f"most_rows{suffix}"] or row["most_rows"] or 1)
        return cls(inflation, most_rows)

    def inflation_of(self, groups: Groups, cell_rows: Floats) -> dict[str, Floats]:
        """For each group: its cells' inflations, weighted by their rows."""
        n_rows = groups.total(cell_rows)
        return {
            m: np.fmax(divide(groups.total(cell_rows * of_cell), n_rows), 1) for m, of_cell in self.inflation.items()
        }

    def fewest_people(self, groups: Groups, cell_rows: Floats) -> Floats:
        """For each group: how few people its rows could be about."""
        if (cell_rows % 1).any():  # They are expected rows, so one person's lie in several cells.
            return np.asarray(np.floor(groups.total(cell_rows / self.most_rows) + 1e-6))
        return groups.total(np.ceil(cell_rows / self.most_rows))
