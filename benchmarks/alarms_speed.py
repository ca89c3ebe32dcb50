"""What the detectors cost: on a whole history, and on one new day.

python -m benchmarks.alarms_speed
"""

import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

from benchmarks.alarms import header, show
from fairmon.incidents.update import update_incidents
from fairmon.store.private import open_store
from tests.simulation.totals import FIRST_DAY, NOW, Change, Shape, store_totals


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
        show(f"{len(shape.membership):,}", f"{round(days / shape.window_days):,} {shape.window}s", *costs(shape, days))


if __name__ == "__main__":
    main()
