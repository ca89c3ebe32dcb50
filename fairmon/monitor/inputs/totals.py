"""Bring the totals of the kept features up to date."""

import json
from collections import defaultdict
from collections.abc import Collection
from datetime import datetime

import numpy as np

from fairmon.config.inputs import input_step, step_start, watched_inputs
from fairmon.engines.stored.parts import PART_COLUMNS, Part, numbered
from fairmon.incidents.inputs.memory import note_changed_totals
from fairmon.metrics.arrays import batches
from fairmon.monitor.inputs.summing import save_steps
from fairmon.monitor.stored_rows import StoredRows
from fairmon.sql import literals
from fairmon.store.private import Store

_TABLES = ("input_cells", "input_totals")
# A row with its features takes the room of about this many without.
_WIDTH = 8


def update_input_totals(store: Store, stored: StoredRows, touched: Collection[Part], *, everything: bool) -> None:
    """`touched` are the windows in which more than labels has changed."""
    monitor = stored.rows.monitor
    names = watched_inputs(monitor)
    layout = json.dumps([names, monitor.key_attributes, input_step(monitor)]) if names else ""
    if (store.replace_setting("input totals", layout) or "") != layout:
        everything = True
        store.clear("input_totals", f"NOT list_contains({literals(names)}::VARCHAR[], feature)")
        store.clear("input_cells", "false" if names else "true")
    if not names or not (everything or touched):
        return
    windows, sizes, expired = defaultdict[Part, list[Part]](list), defaultdict[Part, int](int), set()
    listed = f"SELECT {PART_COLUMNS}, n_rows + n_rejected, expired FROM own(window_totals)"
    for start, version, n_rows, is_expired in store.tuples(listed):
        windows[step := Part(step_start(start), version)].append(Part(start, version))
        sizes[step] += n_rows
        expired |= {step} if is_expired else set()
    summed = {Part(*row) for row in store.tuples(f"SELECT DISTINCT {PART_COLUMNS} FROM own(input_cells)")}
    stale = {*windows, *summed} if everything else {Part(step_start(start), version) for start, version in touched}
    if not (steps := sorted(stale - expired)):
        return
    note_changed_totals(store, datetime.min if everything else steps[0].window_start)
    store.register("stale_steps", numbered(steps, [None] * len(steps)))
    for table in _TABLES if summed.intersection(steps) else ():
        store.clear(table, f"({PART_COLUMNS}) IN (SELECT {PART_COLUMNS} FROM stale_steps)")
    steps = [step for step in steps if step in windows]
    n_rows = np.array([sizes[step] * _WIDTH for step in steps], np.int64)
    for batch in batches(n_rows, stored.rows.batch_rows(int(n_rows.sum()))) if steps else ():
        save_steps(store, stored, {step: windows[step] for step in steps[batch]})
