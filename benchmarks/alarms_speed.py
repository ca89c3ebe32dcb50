"""What the detectors cost: on a whole history, and on one new day.

python -m benchmarks.alarms_speed
"""

import tempfile
import time
import tracemalloc
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.alarms import header, show
from benchmarks.alarms_logs import Change, Shape
from fairmon.auditing.pooling.sums import LIST_LENGTHS
from fairmon.incidents.update import update_incidents
from fairmon.store.private import open_store

FIRST_DAY, NOW = datetime(2025, 1, 6), datetime(2030, 1, 1)


def store_totals(store, shape, block):
    """Write a block as a run would have. Returns the start of its first window."""
    layout, texts = shape.layout, pa.list_(pa.string())
    starts = np.datetime64(FIRST_DAY, "s") + (block.days * 86400).round().astype("timedelta64[s]")
    totals = {name: layout.total(values).swapaxes(0, 1) for name, values in block.columns.items()}
    window, group = np.nonzero(totals["state_rows"].sum(axis=2))
    table = {"model_version": [""] * len(group), "window_start": starts[window], "mature": block.mature[group, window]}
    for k, name in enumerate(("attributes", "group_values")):
        table[name] = pa.array([key[k] for key in layout.groups.keys], texts).take(group)
    for name, values in totals.items():
        rows = values[window, group]
        table[name] = (
            pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1]) if name in LIST_LENGTHS else rows[:, 0]
        )
    store.append("group_totals", pa.table(table))
    n_rows = totals["state_rows"][:, 0].sum(axis=1)
    windows = {"window_start": starts, "n_rows": n_rows, "n_labelled": n_rows, "tolerance": block.tolerance}
    store.append("window_totals", pa.table(windows | {"model_version": [""] * len(block), "mature": block.mature[0]}))
    return FIRST_DAY + timedelta(days=block.days[0])


def costs(shape, days):
    """CPU seconds for all but the last day, for the last day, and for nothing new; then the first's peak memory."""
    blocks = list(shape.blocks(days, [Change("race=C", 0.06, day=days - 20)], np.random.default_rng(0)))
    last = blocks.pop()
    split = max(len(last) - round(1 / shape.window_days), 0)
    with tempfile.TemporaryDirectory() as folder, open_store(Path(folder), "m") as store:

        def timed(changed_from):
            start = time.process_time()
            with store.transaction():
                update_incidents(store, shape.monitor, NOW, changed_from)
            return f"{time.process_time() - start:.2f}"

        for block in filter(len, [*blocks, last.part(0, split)]):
            store_totals(store, shape, block)
        seconds = [timed(FIRST_DAY), timed(store_totals(store, shape, last.part(split))), timed(None)]
        tracemalloc.start()
        timed(FIRST_DAY)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return *seconds, f"{peak / 2**20:.0f}"


def main():
    crossed = ("race", "sex", "age")
    many = Shape(groups=crossed, rows_per_day={f"{'C' if k == 0 else ''}{k:03}": 400 for k in range(400)})
    start = time.process_time()
    Shape().episodes(1, [], np.random.default_rng(0))
    print(f"Simulating the thresholds, once in a process: {time.process_time() - start:.2f} s")
    header("Groups", "Windows", "All history", "One new day", "Nothing new", "Arrays at their peak, MB")
    for shape, days in (
        (Shape(), 30),
        (Shape(), 365),
        (Shape(groups=crossed), 30),
        (Shape(groups=crossed), 365),
        (Shape(groups=crossed, window="hour"), 365),
        (many, 30),
    ):
        show(f"{len(shape.layout):,}", f"{round(days / shape.window_days):,} {shape.window}s", *costs(shape, days))


if __name__ == "__main__":
    main()
