"""How much people who return across windows widen the noise of each mean."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fairmon.auditing.pooling.reading import Cell
from fairmon.engines.stored.base import RowStorage
from fairmon.ingest.vocabulary import Vocabulary
from fairmon.metrics.arrays import Floats, divide
from fairmon.metrics.means import DEFINITIONS
from fairmon.sql import literals, query
from fairmon.store.private import Store

# The mean that each stands for: a rate varies as its complement does.
_MEASURED_AS = {"fnr": "tpr", "fdr": "ppv", "brier": "residual", "log_loss": "residual"}
_MEASURED = [name for name in DEFINITIONS if name not in _MEASURED_AS]
# Coarse steps keep the figures still from run to run, so that the detectors can go on from where they were.
_STEPS_PER_DOUBLING = 4


@dataclass(frozen=True)
class _Spread:
    inflation: dict[str, float]  # by metric
    most_rows: int


def update_returning_people(
    store: Store,
    rows: RowStorage,
    current: str,
    versions: Collection[str],
    vocabulary: Vocabulary,
    *,
    has_many_versions: bool,
) -> None:
    """`current` is SQL for the rows to learn from. The figures of other model versions than `versions` stay."""
    apart = _spreads(rows, current, vocabulary, "model_version")
    together = _spreads(rows, current, vocabulary, "''") if has_many_versions else apart
    own = [
        {"model_version": version, "group_values": list(cell), "metric": name}
        | {"inflation": inflation, "most_rows": spread.most_rows}
        for (version, cell), spread in apart.items()
        for name, inflation in spread.inflation.items()
        if version in versions
    ]
    store.clear("returning_people", f"list_contains({literals(versions)}, model_version)")
    store.write("returning_people", own)
    overall = [
        {"cell": list(cell), "name": name, "widening": inflation, "most": spread.most_rows}
        for (_, cell), spread in together.items()
        for name, inflation in spread.inflation.items()
    ]
    if overall:
        store.register("overall", pa.Table.from_pylist(overall))
        assignments = "inflation_all_versions = widening, most_rows_all_versions = most FROM overall"
        store.update("returning_people", assignments, "group_values = cell::VARCHAR[] AND metric = name")


def _spreads(rows: RowStorage, current: str, vocabulary: Vocabulary, version: str) -> dict[tuple[str, Cell], _Spread]:
    """`version` is SQL for the model version within which a person's rows are taken together."""
    monitor = rows.monitor
    cell = [f"g{k}" for k in range(len(monitor.groups))]
    sql = query(
        "person_spread",
        rows=current,
        version=version,
        cell=", ".join(cell),
        weight="weight" if monitor.weight else "CAST(1 AS DOUBLE)",
        expected="0" if monitor.raw_score else "score",
        values=", ".join(_per_row(name) for name in _MEASURED),
        by_person=", ".join(f"sum(a_{m}) AS a_{m}, sum(b_{m}) AS b_{m}, {_products(m)}" for m in _MEASURED),
        by_cell=", ".join(
            f"sum(a_{m}), sum(b_{m}), sum(a_{m} * a_{m}), sum(a_{m} * b_{m}), sum(b_{m} * b_{m}), "
            f"sum(aa_{m}), sum(ab_{m}), sum(bb_{m})"
            for m in _MEASURED
        ),
    )
    sums: dict[tuple[str, Cell], Floats] = defaultdict(lambda: np.zeros((len(_MEASURED), 8)))
    most_rows: dict[object, int] = defaultdict(int)
    for its_version, *row in rows.tuples(sql):
        key = its_version, tuple(vocabulary.spelled(k, text) for k, text in enumerate(row[: len(cell)]))
        most_rows[key] = max(most_rows[key], row[len(cell)])
        sums[key] += np.array(row[len(cell) + 1 :], float).reshape(-1, 8)
    spreads = {}
    for key, found in sums.items():
        measured = dict(zip(_MEASURED, _inflation(found).tolist(), strict=True))
        spreads[key] = _Spread({name: measured[_MEASURED_AS.get(name, name)] for name in DEFINITIONS}, most_rows[key])
    return spreads


def _per_row(name: str) -> str:
    """A row's part in a mean's numerator, a, and in its denominator, b."""
    quantity, counted, over = DEFINITIONS[name]
    value = {"one": "1", "score": "coalesce(score, 0)", "residual": "coalesce(residual, 0)"}[quantity]
    a, b = (f"CASE WHEN state IN ({', '.join(map(str, states))}) THEN w" for states in (counted, over))
    return f"{a} * {value} ELSE 0 END AS a_{name}, {b} ELSE 0 END AS b_{name}"


def _products(name: str) -> str:
    return ", ".join(f"sum({x}_{name} * {y}_{name}) AS {x}{y}_{name}" for x, y in ("aa", "ab", "bb"))


def _inflation(sums: Floats) -> Floats:
    """Squared deviations summed by person, over the same summed by row."""
    mean = divide(sums[:, 0], sums[:, 1])
    together, apart = (aa - 2 * mean * ab + mean**2 * bb for aa, ab, bb in (sums[:, 2:5].T, sums[:, 5:].T))
    ratio = np.fmax(divide(together, np.where(apart > 1e-9 * sums[:, 7], apart, 0)), 1)
    return np.asarray(2 ** (np.round(_STEPS_PER_DOUBLING * np.log2(ratio)) / _STEPS_PER_DOUBLING))
