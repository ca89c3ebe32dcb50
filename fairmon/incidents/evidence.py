"""One model version's stored totals, as the drift detector takes them."""

import json
from collections.abc import Iterator

import numpy as np

from fairmon.config import Monitor
from fairmon.drift.detector import Evidence
from fairmon.ingest.typed import group_column
from fairmon.ingest.vocabulary import Vocabulary
from fairmon.metrics.arrays import Floats, divide, offsets_of, sum_by
from fairmon.metrics.groups import Groups
from fairmon.metrics.totals import BINS
from fairmon.sql import query
from fairmon.store.private import Store
from fairmon.verdicts.judge import labels_incomplete

_SCALE_MEMORY = 0.97

Cell = tuple[str | None, ...]


def stored_evidence(
    store: Store, monitor: Monitor, vocabulary: Vocabulary, version: str, windows: list[dict[str, object]]
) -> tuple[Groups, Iterator[Evidence]]:
    table = store.connection.sql(
        "FROM score_bins WHERE monitor = $monitor AND model_version = $version ORDER BY window_start",
        params={"monitor": store.monitor, "version": version},
    ).to_arrow_table()
    row_cells: list[Cell] = [tuple(values) for values in table["group_values"].to_pylist()]
    cells = {cell: k for k, cell in enumerate(sorted(set(row_cells), key=json.dumps))}
    groups = _groups_of(list(cells), monitor)
    cell = np.array([cells[values] for values in row_cells])
    names = ("bin_weight", "bin_positive", "bin_score")
    bins = np.stack([table[name].combine_chunks().flatten().to_numpy().reshape(-1, BINS) for name in names], axis=2)
    weight = table["weight"].to_numpy()
    scale = table["weight_scale"].to_numpy() * _returning_people(store, monitor, vocabulary, version, cells)[cell]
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


def _groups_of(cells: list[Cell], monitor: Monitor) -> Groups:
    values = [list(dict.fromkeys(column)) for column in zip(*cells, strict=True)]
    code_of = [{value: code for code, value in enumerate(column)} for column in values]
    codes = np.array([[code_of[k][value] for k, value in enumerate(cell)] for cell in cells])
    return Groups.of_cells(monitor.groups, values, monitor.families, np.zeros(len(cells), np.int64), codes)


def _returning_people(
    store: Store, monitor: Monitor, vocabulary: Vocabulary, version: str, cells: dict[Cell, int]
) -> Floats:
    """For each cell: how much people with many rows, in any windows, multiply the variance of its residuals."""
    sums = np.zeros((len(cells), 2))
    if monitor.person:
        sql = query(
            "person_spread",
            log=store.log,
            cell=f"[{', '.join(map(group_column, monitor.groups))}]",
            weight="weight" if monitor.weight else "1.0",
            expected="0" if monitor.raw_score else "score",
        )
        values = {"version": version, "labels": list(vocabulary.labels), "positives": vocabulary.positives}
        for written, *squares in store.connection.execute(sql, values).fetchall():
            sums[cells[tuple(vocabulary.spelled(k, text) for k, text in enumerate(written))]] += squares
    return np.fmax(divide(sums[:, 0], sums[:, 1]), 1)
