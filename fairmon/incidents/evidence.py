"""One model version's stored totals, as the drift detector takes them."""

import json
from collections.abc import Iterator

import numpy as np

from fairmon.config import Monitor
from fairmon.drift.detector import Evidence
from fairmon.metrics.arrays import Floats, divide, offsets_of, sum_by
from fairmon.metrics.groups import Groups
from fairmon.metrics.totals import BINS
from fairmon.store.private import Store
from fairmon.verdicts.judge import labels_incomplete

_SCALE_MEMORY = 0.97

Cell = tuple[str | None, ...]


def stored_evidence(
    store: Store, monitor: Monitor, version: str, windows: list[dict[str, object]]
) -> tuple[Groups, Iterator[Evidence]]:
    table = store.connection.sql(
        "SELECT *, list_sum(state_weight) AS weight FROM group_totals WHERE monitor = $monitor "
        f"AND model_version = $version AND len(attributes) = {len(monitor.groups)} ORDER BY window_start",
        params={"monitor": store.monitor, "version": version},
    ).to_arrow_table()
    row_cells: list[Cell] = [tuple(values) for values in table["group_values"].to_pylist()]
    cells = {cell: k for k, cell in enumerate(sorted(set(row_cells), key=json.dumps))}
    groups = Groups.named(monitor.groups, monitor.families, list(cells))
    cell = np.array([cells[values] for values in row_cells])
    names = ("bin_weight", "bin_positive", "bin_score")
    bins = np.stack([table[name].combine_chunks().flatten().to_numpy().reshape(-1, BINS) for name in names], axis=2)
    weight = table["weight"].to_numpy()
    scale = table["weight_scale"].to_numpy() * _returning_people(store, version, cells)[cell]
    offsets = offsets_of(np.unique(table["window_start"].to_numpy(), return_counts=True)[1])

    def each_window() -> Iterator[Evidence]:
        recent = np.zeros((2, len(cells)))
        for window, a, b in zip(windows, offsets, offsets[1:], strict=False):
            totals, scales, weights = (sum_by(cell[a:b], values[a:b], len(cells)) for values in (bins, scale, weight))
            unlabelled = 1 - divide(groups.total(totals[:, :, 0].sum(axis=1)), groups.total(weights))
            tolerance, complete = window["tolerance"], window["labels_complete"]
            assert isinstance(tolerance, float)
            incomplete = labels_incomplete(unlabelled, tolerance, None if complete is None else np.array(complete))
            # Where weights go with outcomes, one window's own scale would discount just the rows of one label.
            recent = _SCALE_MEMORY * recent + [weights * scales, weights]
            yield Evidence(totals, np.nan_to_num(divide(*recent)), ~np.broadcast_to(incomplete, len(groups)), tolerance)

    return groups, each_window()


def _returning_people(store: Store, version: str, cells: dict[Cell, int]) -> Floats:
    sql = "FROM returning_people WHERE monitor = $monitor AND model_version = $v AND metric = 'residual'"
    known = {tuple(row["group_values"]): row["inflation"] for row in store.records(sql, v=version)}
    return np.array([known.get(cell, 1.0) for cell in cells])
