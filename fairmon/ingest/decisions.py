"""SQL for the rules that involve a decision, in a form that both DuckDB and Spark take."""

import numpy as np

from fairmon.config.read_spec import ReadSpec
from fairmon.database import Connection
from fairmon.metrics.arrays import as_numpy
from fairmon.metrics.decisions import highest_tie, lowest_selected, room_for
from fairmon.sql import query


def above(cutoff: float, value: str = "score") -> str:
    """As `metrics.decisions.is_above`."""
    return f"({value} > '{highest_tie(cutoff)!r}'::DOUBLE)::TINYINT"


def lowest_selected_by_part(rows: str, spec: ReadSpec) -> str:
    """As `metrics.decisions.lowest_selected`, for each part of a relation with `part`, `score` and any `weight`."""
    assert spec.top is not None
    weight = "weight" if spec.weight else "CAST(1 AS DOUBLE)"
    return query("lowest_selected", rows=rows, weight=weight, room=f"CAST('{room_for(spec.top)!r}' AS DOUBLE)")


def with_top_decisions(connection: Connection, rows: str, spec: ReadSpec) -> str:
    """A whole input's typed rows, with the column `decision` if `top` makes it."""
    if spec.top is None:
        return rows
    columns = ["score", "weight"] if spec.weight else ["score"]
    usable = " AND ".join(f"{name} NOT NULL" for name in columns)
    table = connection.sql(f"SELECT {', '.join(columns)} FROM {rows} WHERE {usable}").to_arrow_table()
    weights = as_numpy(table["weight"], np.float64) if spec.weight else None
    lowest = lowest_selected(as_numpy(table["score"], np.float64), weights, spec.top)
    return f"(SELECT *, (score >= '{lowest!r}'::DOUBLE)::TINYINT AS decision FROM {rows})"


def can_have_label(spec: ReadSpec, decision: str) -> str:
    """As `metrics.decisions.usable_labels`."""
    return "true" if spec.labels_for_decision is None else f"{decision} = {int(spec.labels_for_decision)}"
