"""Count the kept features' values, for some steps of time. Nothing that few people have is stored."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import starmap
from typing import Any

import numpy as np
import pyarrow as pa

from fairmon.auditing.pooling.reading import Cell
from fairmon.config.inputs import watched_inputs
from fairmon.engines.stored.parts import Part, numbered
from fairmon.incidents.inputs.history import POOLED
from fairmon.ingest.numbers import MISSING_WORDS
from fairmon.metrics.arrays import Ints
from fairmon.metrics.input_counts import BAND_OFFSET, FEWEST_TO_STORE, BinKind, InputCounts, middle_of
from fairmon.metrics.input_faults import BINS_PER_DOUBLING, MISSING_BIN
from fairmon.monitor.stored_rows import StoredRows
from fairmon.sql import literal, query
from fairmon.store.private import Store
from fairmon.text import fingerprint

# How many values of a feature may have a bin of their own in one step.
MOST_NUMBERS, MOST_WORDS = 15, 60
# The engines differ on backslashes.
_MISSING_WORDS = ", ".join(literal(word).replace("\\", "' || chr(92) || '") for word in MISSING_WORDS)


def save_steps(store: Store, stored: StoredRows, windows: Mapping[Part, Sequence[Part]]) -> None:
    """`windows` has those of each step."""
    monitor, steps = stored.rows.monitor, list(windows)
    names = {monitor.feature_names.index(name): name for name in watched_inputs(monitor)}
    groups, features = [f"g{k}" for k in range(len(monitor.attributes))], ", ".join(f"f{k}" for k in names)
    _keep_rows(stored, list(windows.values()), ", ".join([*groups, features]))
    if not (cells := _number_cells(stored, groups)):
        return
    same_cell = " AND ".join(f"input_rows.{g} IS NOT DISTINCT FROM cell_numbers.{g}" for g in groups)
    written = query("written_inputs", features=features, same_cell=same_cell)
    step_of_cell = np.array([step for step, _ in cells])
    records: list[dict[str, Any]] = [
        steps[step]._asdict()
        | {
            "place": number - int(np.searchsorted(step_of_cell, step)),
            "attributes": [name for name, value in zip(monitor.key_attributes, cell, strict=True) if value != POOLED],
            "group_values": [value for value in cell if value != POOLED],
            "n_people": n_people,
        }
        for number, ((step, cell), n_people) in enumerate(cells.items())
    ]
    totals, n_missing = [], [list[tuple[str, int]]() for _ in records]
    for step, feature, counts in _counts(stored, written, step_of_cell):
        first, missing = np.searchsorted(step_of_cell, step), counts.people[:, MISSING_BIN]
        for place in np.flatnonzero(missing):
            n_missing[first + place].append((names[feature], int(missing[place])))
        found = {"has_values": bool(counts.people.sum() > missing.sum()), "n_bins": len(counts.kinds)}
        totals.append(steps[step]._asdict() | found | {"feature": names[feature], "counts": counts.packed()})
    store.write("input_totals", totals)
    by_feature = pa.array(n_missing, pa.map_(pa.string(), pa.int64()))
    store.append("input_cells", pa.Table.from_pylist(records).append_column("n_missing", by_feature))


def _keep_rows(stored: StoredRows, windows: Sequence[Sequence[Part]], columns: str) -> None:
    """As `input_rows`: each person's first row in each step. A row that lacks its score has inputs too."""
    rows, parts = stored.rows, [part for of_step in windows for part in of_step]
    steps = np.repeat(np.arange(len(windows)), list(map(len, windows)))
    rows.register("step_numbers", pa.table({"part": np.arange(len(parts)), "step": steps}))
    current = stored.select(numbered(parts, [None] * len(parts)), features=True)
    chosen = f"({current}) AS counted JOIN step_numbers USING (part) WHERE NOT is_broken"
    if rows.monitor.person:
        visit = f"row_number() OVER (PARTITION BY step, person ORDER BY local_time, id, {columns})"
        chosen = f"(SELECT *, {visit} AS visit FROM {chosen}) AS visits WHERE visit = 1 OR person IS NULL"
    rows.keep("input_rows", f"SELECT step, {columns} FROM {chosen}")


def _number_cells(stored: StoredRows, groups: Sequence[str]) -> dict[tuple[int, Cell], int]:
    """The people in each step's cells, in the order of their numbers in the table `cell_numbers`."""
    keys, spell = ", ".join(["step", *groups]), stored.encodings.vocabulary.spelled
    written = stored.rows.fetch(f"SELECT {keys}, count(*) AS n FROM input_rows GROUP BY {keys}")
    found = [
        (step, tuple(starmap(spell, enumerate(values))), n_people)
        for step, *values, n_people in zip(*(column.to_pylist() for column in written.columns), strict=True)
    ]
    by_step = defaultdict[int, Counter[Cell]](Counter)
    for step, cell, n_people in found:
        by_step[step][cell] += n_people
    pooled = {step: pooled_cells(sizes) for step, sizes in by_step.items()}
    cells = Counter[tuple[int, Cell]]()
    for step, cell, n_people in found:
        cells[step, pooled[step][cell]] += n_people
    kept = sorted((key for key in cells if cells[key] >= FEWEST_TO_STORE), key=lambda key: (key[0], repr(key[1])))
    number = {key: k for k, key in enumerate(kept)}
    numbers = pa.array([number.get((step, pooled[step][cell])) for step, cell, _ in found], pa.int64())
    stored.rows.register("cell_numbers", written.append_column("cell", numbers).filter(numbers.is_valid()))
    return {key: cells[key] for key in kept}


def pooled_cells(sizes: Counter[Cell]) -> dict[Cell, Cell]:
    """A cell with too few people loses one attribute after another, starting with the one that has most values."""
    pooled = {cell: cell for cell in sizes}
    n_values = [len(set(values)) for values in zip(*sizes, strict=True)]
    for k in sorted(range(len(n_values)), key=lambda k: -n_values[k]):
        people = Counter[Cell]()
        for cell, pool in pooled.items():
            people[pool] += sizes[cell]
        pooled |= {c: (*p[:k], POOLED, *p[k + 1 :]) for c, p in pooled.items() if people[p] < FEWEST_TO_STORE}
    return pooled


def _counts(stored: StoredRows, written: str, step_of_cell: Ints) -> Iterator[tuple[int, int, InputCounts]]:
    """For each step and feature."""
    rows, read = stored.rows, partial(query, "input_values", missing_words=_MISSING_WORDS)
    # Only what comes more than once is worth reading in this pass.
    repeated = f"SELECT step, feature, written, count(*) AS n_people FROM ({written}) AS cells GROUP BY 1, 2, 3"
    input_values = read(written=f"{repeated} HAVING count(*) > 1", carried="n_people")
    limits = {"fewest": FEWEST_TO_STORE, "most_numbers": MOST_NUMBERS, "most_words": MOST_WORDS}
    known = rows.fetch(query("frequent_input_values", input_values=input_values, **limits))
    rows.register("frequent_values", known.append_column("frequent", [np.arange(len(known))]))
    words, numbers = known["word"].to_pylist(), known["number"].to_pylist()
    # After the frequent values comes the bin of all others.
    known_kinds = np.array([*(BinKind.WORD if word else BinKind.NUMBER for word in words), BinKind.RARE])
    known_values = np.array([*(int(fingerprint(w), 16) if w else n for w, n in zip(words, numbers, strict=True)), 0.0])

    bands = {"per_doubling": BINS_PER_DOUBLING, "offset": f"{BAND_OFFSET}e0"}
    tally = rows.fetch(query("input_bins", input_values=read(written=written, carried="cell"), **bands))
    cell, feature, people = (tally[name].to_numpy() for name in ("cell", "feature", "n_people"))
    frequent, is_band = tally["frequent"].fill_null(-1).to_numpy(), tally["band"].is_valid().to_numpy()
    kinds, values = known_kinds[frequent], known_values[frequent]
    kinds[tally["is_missing"].to_numpy()] = BinKind.MISSING
    kinds[is_band], values[is_band] = BinKind.BAND, middle_of(tally["band"].drop_null().to_numpy())
    pair = step_of_cell[cell] * (feature.max() + 1) + feature
    order = np.argsort(pair.astype(np.min_scalar_type(pair.max())), kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(pair[order])) + 1):
        step = int(step_of_cell[cell[own[0]]])
        first, stop = np.searchsorted(step_of_cell, [step, step + 1])
        counts = InputCounts.of(kinds[own], values[own], cell[own] - first, people[own], int(stop - first))
        yield step, int(feature[own[0]]), counts.without_rare_bands()
