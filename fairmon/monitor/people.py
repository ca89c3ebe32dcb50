"""How much people who return across windows widen the noise of each mean.

A large monitor goes through its earlier months once a month, and keeps their sums for each cell. Other runs go only
through the windows since.
"""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fairmon.auditing.pooling.reading import Cell
from fairmon.config import Monitor
from fairmon.engines.stored.parts import PART_COLUMNS, Part
from fairmon.ingest.decisions import above
from fairmon.metrics.arrays import Floats, divide
from fairmon.metrics.means import DEFINITIONS
from fairmon.metrics.people import WITH_AMOUNTS
from fairmon.monitor.stored_rows import StoredRows
from fairmon.sql import literals, query
from fairmon.store.private import Store
from fairmon.text import fingerprint

_MEMORY = timedelta(days=366)
_FEWEST_ROWS_TO_KEEP, _KEPT = 500_000, "people of earlier months"
# The mean that each stands for: a rate varies as its complement does.
_MEASURED_AS = {"fnr": "tpr", "fdr": "ppv", "brier": "residual", "log_loss": "residual"}
# Coarse steps keep the figures still from run to run, so that the detectors can go on from where they were.
_STEPS_PER_DOUBLING = 4
# An amount counts up to this many times the range of the scores, or one freak would hide that people return.
_REACH = 3


class _Window(NamedTuple):
    part: Part
    n_rows: int
    mature: bool
    expired: bool


@dataclass(frozen=True)
class _Spread:
    """Of one cell's rows in some windows."""

    most_rows: int  # of one person
    sums: Floats  # a row for each of `_measured`, as sql/person_spread.sql gives them


_NO_ROWS = _Spread(0, np.zeros((1, 8)))
# By model version, or None for all versions together, and by cell.
_Spreads = dict[tuple[str | None, Cell], _Spread]


def update_returning_people(
    store: Store,
    stored: StoredRows,
    computed: Collection[Part],
    removed: Collection[Part],
    select: Callable[[Sequence[Part]], str],
) -> None:
    """After a run has computed or removed these windows. `select` gives SQL for the rows that count in some."""
    if not stored.rows.monitor.person:
        store.clear("returning_people")
        store.clear("settings", f"starts_with(purpose, '{_KEPT}')")
    if not (stored.rows.monitor.person and computed):
        return
    versions = {part.model_version for part in computed}
    windows = _remembered(store, versions)
    has_many_versions = len({window.part.model_version for window in windows}) > 1

    def spreads(chosen: Sequence[_Window]) -> _Spreads:
        if not (parts := [window.part for window in chosen if not window.expired]):
            return {}
        current = select(parts)
        found = _spreads(stored, current, "model_version")
        if has_many_versions:
            return found | _spreads(stored, current, "CAST(NULL AS STRING)")
        return found | {(None, cell): spread for (_, cell), spread in found.items()}

    settled = _settled(windows)
    key = fingerprint(*(window.part for window in settled), length=32)
    kept_key, kept = json.loads(store.setting(store.of_class(_KEPT)) or '["", []]')
    if kept_key == key and {*computed, *removed}.isdisjoint(window.part for window in settled):
        earlier = {(version, tuple(cell)): _Spread(most, np.array(sums)) for version, cell, most, sums in kept}
    else:
        earlier = spreads(settled)
        kept = [[*whose, spread.most_rows, spread.sums.tolist()] for whose, spread in earlier.items()]
        store.replace_setting(store.of_class(_KEPT), json.dumps([key, kept]))
    _save(store, earlier, spreads(windows[len(settled) :]), versions, _measured(stored.monitor))


def _measured(monitor: Monitor) -> list[str]:
    return [name for name in (WITH_AMOUNTS if monitor.is_regression else DEFINITIONS) if name not in _MEASURED_AS]


def _remembered(store: Store, versions: Collection[str]) -> list[_Window]:
    """Each version's last year, from the start of a month, in order of time."""
    found = store.tuples(f"SELECT {PART_COLUMNS}, n_rows, mature, expired FROM own(window_totals) ORDER BY ALL")
    windows = [_Window(Part(*row[:-3]), *row[-3:]) for row in found]
    last = {window.part.model_version: window.part.window_start for window in windows}
    # The versions that were not computed count only towards the figures for all versions together.
    ends = {version: end if version in versions else max(last.values()) for version, end in last.items()}
    return [w for w in windows if w.part.window_start >= _month_of(ends[w.part.model_version] - _MEMORY)]


def _settled(windows: Sequence[_Window]) -> list[_Window]:
    """Those before the month of the last mature one, whose rows and labels seldom change. Few are not worth keeping."""
    end = _month_of(max((window.part.window_start for window in windows if window.mature), default=datetime.min))
    settled = [window for window in windows if window.part.window_start < end]
    return settled if sum(window.n_rows for window in settled) >= _FEWEST_ROWS_TO_KEEP else []


def _month_of(moment: datetime) -> datetime:
    return datetime(moment.year, moment.month, 1)


def _save(store: Store, earlier: _Spreads, later: _Spreads, versions: Collection[str], names: list[str]) -> None:
    """The figures of other model versions than `versions` stay."""
    own, overall = [], []
    for version, cell in earlier | later:
        first, second = (spreads.get((version, cell), _NO_ROWS) for spreads in (earlier, later))
        measured = dict(zip(names, _inflation(*np.broadcast_arrays(first.sums, second.sums)).tolist(), strict=True))
        most_rows = first.most_rows + second.most_rows
        for name in [*names, *_MEASURED_AS]:
            inflation = measured[_MEASURED_AS.get(name, name)]
            if version is None:
                overall.append({"cell": list(cell), "name": name, "widening": inflation, "most": most_rows})
            elif version in versions:
                whose = {"model_version": version, "group_values": list(cell), "metric": name}
                own.append(whose | {"inflation": inflation, "most_rows": most_rows})
    store.clear("returning_people", f"list_contains({literals(versions)}, model_version)")
    store.write("returning_people", own)
    if overall:
        store.register("overall", pa.Table.from_pylist(overall))
        assignments = "inflation_all_versions = widening, most_rows_all_versions = most FROM overall"
        store.update("returning_people", assignments, "group_values = cell::VARCHAR[] AND metric = name")


def _spreads(stored: StoredRows, current: str, version: str) -> _Spreads:
    """`version` is SQL for the model version within which a person's rows are taken together."""
    monitor, vocabulary = stored.monitor, stored.encodings.vocabulary
    cell = [f"g{k}" for k in range(len(monitor.attributes))]
    names = _measured(monitor)
    sql = query(
        "person_spread",
        rows=current,
        version=version,
        cell=", ".join(cell),
        weight="weight" if monitor.weight else "CAST(1 AS DOUBLE)",
        quantities=_quantities(stored),
        values=", ".join(_per_row(name) for name in names),
        by_person=", ".join(f"sum(a_{m}) AS a_{m}, sum(b_{m}) AS b_{m}, {_products(m)}" for m in names),
        by_cell=", ".join(
            f"sum(a_{m}), sum(b_{m}), sum(a_{m} * a_{m}), sum(a_{m} * b_{m}), sum(b_{m} * b_{m}), "
            f"sum(aa_{m}), sum(ab_{m}), sum(bb_{m})"
            for m in names
        ),
    )
    spreads: _Spreads = {}
    for its_version, *row in stored.rows.tuples(sql):
        values = [[vocabulary.spelled(k, text)] for k, text in enumerate(row[: len(cell)])]
        if monitor.estimated:  # Each of its groups draws on the same people.
            values[monitor.attributes.index(monitor.estimated.name)] = monitor.estimated.categories
        for key in product([its_version], product(*values)):
            before, sums = spreads.get(key, _NO_ROWS), np.array(row[len(cell) + 1 :], float).reshape(-1, 8)
            spreads[key] = _Spread(max(before.most_rows, row[len(cell)]), before.sums + sums)
    return spreads


def _quantities(stored: StoredRows) -> str:
    """SQL for each row's state, and for the quantities whose means are taken."""
    monitor, scale = stored.monitor, stored.rows.amount_scale
    if scale is None:
        residual = "label" if monitor.raw_score else "label - score"
        return f"score, {residual} AS residual, 2 * coalesce(label, 2) + decision AS state"
    reach = _REACH * (scale.edges[-1] - scale.edges[0] or abs(scale.edges[0]) or 1.0)
    origin = f"'{scale.origin!r}'::DOUBLE"
    amounts = {"score": f"score - {origin}", "amount": f"label - {origin}", "residual": "label - score"}
    amounts["error"] = "abs(label - score)"
    limited = (
        f"least(greatest({sql}, '{-reach!r}'::DOUBLE), '{reach!r}'::DOUBLE) AS {n}" for n, sql in amounts.items()
    )
    return f"{', '.join(limited)}, 2 * coalesce({above(monitor.cutoff or 0, 'label')}, 2) + decision AS state"


def _per_row(name: str) -> str:
    """A row's part in a mean's numerator, a, and in its denominator, b."""
    quantity, counted, over = WITH_AMOUNTS[name]
    value = "1" if quantity == "one" else f"coalesce({quantity}, 0)"
    a, b = (f"CASE WHEN state IN ({', '.join(map(str, states))}) THEN w" for states in (counted, over))
    return f"{a} * {value} ELSE 0 END AS a_{name}, {b} ELSE 0 END AS b_{name}"


def _products(name: str) -> str:
    return ", ".join(f"sum({x}_{name} * {y}_{name}) AS {x}{y}_{name}" for x, y in ("aa", "ab", "bb"))


def _inflation(earlier: Floats, later: Floats) -> Floats:
    """Squared deviations summed by person, over the same summed by row, from the sums of two spans of time."""
    sums = np.stack([earlier, later]).transpose(2, 0, 1)
    mean = divide(sums[0].sum(axis=0), sums[1].sum(axis=0))
    together, apart = (aa - 2 * mean * ab + mean**2 * bb for aa, ab, bb in (sums[2:5], sums[5:]))
    apart = np.where(apart > 1e-9 * sums[7], apart, 0)
    # People who are in both spans add what neither shows. The more they return, the faster inflation grows with the
    # length of a span, so it is carried on along the line through the two. At most, all of it comes from returning.
    each = np.fmax(divide(together, apart), 1)
    steepest = np.take_along_axis(divide(each - 1, apart), apart.argmax(axis=0)[None], axis=0)[0]
    longer_by = apart[0] - apart[1]
    slope = np.fmax(np.fmin(divide((each[0] - each[1]) * longer_by, longer_by**2), steepest), 0)
    ratio = np.fmax(divide(together.sum(axis=0) + 2 * slope * apart[0] * apart[1], apart.sum(axis=0)), 1)
    return np.asarray(2 ** (np.round(_STEPS_PER_DOUBLING * np.log2(ratio)) / _STEPS_PER_DOUBLING))
