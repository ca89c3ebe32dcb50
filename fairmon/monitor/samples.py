"""A bounded sample of a monitor's stored rows, for retraining and explanations."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import starmap

import numpy as np
import pandas as pd
import pyarrow as pa

from fairmon.auditing.pooling.reading import Cell
from fairmon.config import Monitor
from fairmon.config.class_monitors import ClassMonitor, model_of
from fairmon.config.classes import AuditedClass
from fairmon.engines.stored.opening import open_rows
from fairmon.engines.stored.parts import Part, numbered
from fairmon.ingest.numbers import natural
from fairmon.ingest.sample import MOST_ROWS, Sample, cell_cap
from fairmon.ingest.source import Column, Source
from fairmon.metrics.arrays import Floats
from fairmon.metrics.segments import is_segment
from fairmon.monitor.labels import NEVER
from fairmon.monitor.loading.encodings import learn_encodings
from fairmon.monitor.loading.ledger import Ledger
from fairmon.monitor.stored_rows import StoredRows
from fairmon.sql import query
from fairmon.store.held_windows import HELD_WINDOWS
from fairmon.store.private import Store


@dataclass(frozen=True)
class _SampledWindow:
    window_start: datetime
    n_rows: int
    labels_complete: bool | None
    mature: bool


@dataclass(frozen=True)
class _CellSize:
    window_start: datetime
    group_values: list[str | None]
    mature: bool
    n_rows: int


def sample_rows(
    store: Store,
    monitor: Monitor,
    version: str,
    *,
    start: datetime | None = None,
    end: datetime | None = None,
    most: int = MOST_ROWS,
    with_held: bool = True,
) -> Sample:
    """One model version's rows in the windows that start from `start` and before `end`.

    Beyond about `most` rows, the largest crossings of all attributes are thinned, and small ones stay whole.

    A regression model's `label` is the true amount. A multiclass model's `label` and `decision` are places among its
    classes, and it has a column for each of `class_score_roles` in place of `score`. One of `class_monitors` gets its
    class against the rest.
    """
    if isinstance(monitor, ClassMonitor):
        rows_of_model = sample_rows(
            store, model_of(monitor), version, start=start, end=end, most=most, with_held=with_held
        )
        return against_rest(rows_of_model, monitor.audited)
    ledger, rows = Ledger(store), open_rows(store, monitor)
    ledger.register(rows)
    stored = StoredRows(rows, ledger, learn_encodings(store, monitor, ledger))
    chosen = "WHERE model_version = $version AND window_start >= $start AND window_start < $end"
    if not with_held:
        chosen += f" AND window_start NOT IN ({HELD_WINDOWS})"
    period = {"version": version, "start": start or datetime.min, "end": end or datetime.max}
    windows = store.read(_SampledWindow, "window_totals", f"{chosen} AND NOT expired ORDER BY window_start", **period)
    known = {window.window_start: window for window in windows}
    sizes = "SELECT window_start, group_values, mature, list_sum(state_rows) FROM own(group_totals)"
    found = store.tuples(f"{sizes} {chosen} AND len(attributes) = {len(monitor.attributes)}", **period)
    cells = [cell for cell in starmap(_CellSize, found) if cell.window_start in known]
    chances = _chances(cells, most)
    parts = [Part(window.window_start, version) for window in windows]
    drawn = [
        _draw(stored, numbered(batch, [known[part.window_start].labels_complete for part in batch]), chances)
        # With no window there is still a query to run, for the columns' types.
        for batch in stored.in_batches(parts, np.array([window.n_rows for window in windows], np.int64))
    ] or [_draw(stored, numbered([Part(NEVER, version)], [None]), chances)]
    store.connection.register("drawn", pa.concat_tables(drawn))
    store.connection.execute("CREATE OR REPLACE TEMP TABLE sampled AS FROM drawn ORDER BY time, id, score")
    store.connection.unregister("drawn")

    def columns(*selected: str) -> pd.DataFrame:
        return store.connection.execute(f"SELECT {', '.join(selected)} FROM sampled").df()

    logged = columns("time", "window_start", "score", "decision", "label::DOUBLE AS label", "weight", "person")
    if monitor.is_multiclass:
        logged = logged.drop(columns="score").assign(**{r: columns(r).iloc[:, 0] for r in monitor.class_score_roles})
    if monitor.is_regression and monitor.cutoff is None:
        logged["decision"] = 0
    if monitor.treated:
        logged["treated"] = columns("treated = 1").iloc[:, 0]
    groups = pd.DataFrame(index=logged.index)
    for k, attribute in enumerate(monitor.key_attributes):
        written = columns(f"g{k}").iloc[:, 0]
        spelled = {text: stored.encodings.vocabulary.spelled(k, text) for text in written.dropna().unique()}
        (logged if is_segment(attribute) else groups)[attribute] = written.map(spelled).astype("str")
    sample = Sample(logged, groups, pd.DataFrame(index=logged.index))
    logged.loc[~logged["window_start"].isin([start for start, window in known.items() if window.mature]), "label"] = (
        np.nan
    )
    waiting = defaultdict(list)
    for cell in cells:
        if not cell.mature and known[cell.window_start].mature:
            waiting[tuple(cell.group_values)].append(cell.window_start)
    for values, starts in waiting.items():
        logged.loc[
            sample.in_group(list(monitor.key_attributes), list(values)) & logged["window_start"].isin(starts), "label"
        ] = np.nan
    source = Source("the store", "sampled", [], "rowid")
    for k, name in enumerate(monitor.feature_names):
        sample.features[name] = columns(natural(store.connection, source, Column(name, f"f{k}"), ".")).iloc[:, 0]
    store.connection.execute("DROP TABLE sampled")
    return sample


def class_scores(rows: Sample) -> Floats:
    """Of a multiclass model's rows: row x class."""
    return np.asarray(rows.logged.filter(regex=r"^score_\d+$"), np.float64)


def against_rest(rows: Sample, audited: AuditedClass) -> Sample:
    """A multiclass model's rows as a binary model's, with `true_class` and `predicted_class`. See `rows_of_class`."""
    label, decision, scores = rows.logged["label"], rows.logged["decision"], class_scores(rows)
    if audited.members:
        is_true, is_predicted = label.isin(audited.members).where(label.notna()), decision.isin(audited.members)
    else:
        # For the accuracy over all classes, they agree just where the classes do.
        is_true, is_predicted = label % 2, (label + (label != decision)).fillna(decision) % 2
    logged = rows.logged.assign(
        score=scores[:, list(audited.members)].sum(axis=1).clip(max=1) if scores.shape[1] else 0.0,
        label=is_true.astype(np.float64),
        decision=is_predicted.astype(np.int64),
        true_class=label,
        predicted_class=decision,
    )
    return replace(rows, logged=logged)


def _chances(cells: list[_CellSize], most: int) -> dict[Cell, float]:
    """The chance that a row of each cell is drawn, such that no cell gives more rows than it must."""
    sizes: Counter[Cell] = Counter()
    for cell in cells:
        sizes[tuple(cell.group_values)] += cell.n_rows
    cap = cell_cap(sizes.values(), most)
    return {values: cap / size if size > cap else 1.0 for values, size in sizes.items()}


def _draw(stored: StoredRows, parts: pa.Table, chances: dict[Cell, float]) -> pa.Table:
    """A row's luck follows from its id, so every engine and every rerun draws the same ones."""
    rows, monitor = stored.rows, stored.rows.monitor
    groups = [f"g{k}" for k in range(len(monitor.attributes))]
    rows.keep("counted_rows", stored.select(parts, features=True))
    written = rows.fetch(f"SELECT DISTINCT {', '.join(groups)} FROM counted_rows")
    spell = stored.encodings.vocabulary.spelled
    chance = [chances.get(tuple(starmap(spell, enumerate(cell.values()))), 1.0) for cell in written.to_pylist()]
    bounds = [f"{int(p * 16**12):012x}" if p < 1 else "g" for p in chance]
    lottery = written.append_column("chance", pa.array(chance, pa.float64()))
    rows.register("lottery", lottery.append_column("bound", pa.array(bounds, pa.string())))
    columns = [*(f"counted.{g}" for g in groups), *(f"f{k}" for k in range(len(monitor.feature_names)))]
    columns += monitor.class_score_roles
    sql = query(
        "draw_sample",
        columns=", ".join([*columns, "treated"] if monitor.treated else columns),
        weight="weight" if monitor.weight else "1",
        person="person" if monitor.person else "CAST(NULL AS STRING)",
        same_cell=" AND ".join(f"counted.{g} IS NOT DISTINCT FROM lottery.{g}" for g in groups),
    )
    return rows.fetch(sql)
