"""The windows of a monitor with group_probabilities: which rows each one's regression is fitted to."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import groupby

import numpy as np
import pyarrow as pa

from fairmon.engines.stored.parts import PART_COLUMNS, Part
from fairmon.engines.window_membership import measure_windows, window_designs
from fairmon.metrics.arrays import offsets_of
from fairmon.metrics.kernel import Measurement
from fairmon.metrics.membership.window_fits import WindowDesigns, WindowFit
from fairmon.monitor.stored_rows import StoredRows
from fairmon.store.private import Store

# A regression is fitted to a window and to as many before it as make this many rows, going back a year at most.
FITTED_ROWS, _LONGEST = 20_000, timedelta(days=366)


def fitted_spans(windows: Sequence[Part], n_rows: Sequence[int]) -> list[range]:
    """For each window of one model version, in order of time. The first ones have no past, and share one span."""
    starts, before = [window.window_start for window in windows], offsets_of(n_rows).tolist()
    n_first = min(bisect_left(before, FITTED_ROWS), bisect_right(starts, starts[0] + _LONGEST))
    return [
        range(n_first)
        if k < n_first
        else range(
            max(bisect_right(before, before[k + 1] - FITTED_ROWS) - 1, bisect_left(starts, start - _LONGEST)), k + 1
        )
        for k, start in enumerate(starts)
    ]


class SpanFits:
    """`choose` numbers some windows, and `measured_rows` is SQL for what a measurement needs of `counted_rows`."""

    def __init__(
        self, store: Store, stored: StoredRows, choose: Callable[[Sequence[Part]], pa.Table], measured_rows: str
    ) -> None:
        # A batch narrows the search for ids to its own windows, and a span has others too.
        self._stored, self._rows = replace(stored, _searched={}), stored.rows
        self._store, self._choose, self._measured_rows = store, choose, measured_rows
        self._windows: list[Part] = []  # those with usable rows, by model version and then by time
        self._spans: dict[Part, range] = {}

    def affected_by(self, touched: Collection[Part], sizes: dict[Part, int]) -> set[Part]:
        """Settle the spans, and give the windows whose span holds, or held, rows that changed. Call this first.

        `sizes` has how many rows are stored for each window.
        """
        sql = f"SELECT {PART_COLUMNS}, n_rows FROM own(window_totals) WHERE NOT expired"
        n_rows = {Part(start, version): n for start, version, n in self._store.tuples(sql)}
        n_rows |= dict.fromkeys(touched, 0) | dict(self._usable_rows(sorted(sizes.keys() & touched), sizes))
        self._windows = sorted((part for part, n in n_rows.items() if n), key=lambda part: part[::-1])
        affected, offset = set(touched), 0
        for version, grouped in groupby(self._windows, lambda part: part.model_version):
            own = list(grouped)
            # A window that has lost all its rows lies between two that are left, and counts against both.
            changed = np.zeros(len(own) + 2)
            for part in (part for part in touched if part.model_version == version):
                changed[bisect_right(own, part) : bisect_left(own, part) + 2] = 1
            n_changed = np.cumsum(changed)
            for part, span in zip(own, fitted_spans(own, [n_rows[part] for part in own]), strict=True):
                self._spans[part] = range(offset + span.start, offset + span.stop)
                # One whose rows have all been erased keeps its results.
                if n_changed[span.stop] > n_changed[span.start] and part in sizes:
                    affected.add(part)
            offset += len(own)
        return affected

    def _usable_rows(self, parts: Sequence[Part], sizes: dict[Part, int]) -> Iterator[tuple[Part, int]]:
        for batch in self._stored.in_batches(parts, np.array([sizes[part] for part in parts], np.int64)):
            rows = self._stored.select(self._choose(batch))
            sql = f"SELECT part, count(*) FROM ({rows}) AS counted WHERE decision IS NOT NULL GROUP BY part"
            yield from ((batch[part], n) for part, n in self._rows.tuples(sql))

    def measuring(self, parts: Sequence[Part]) -> Callable[[], Iterable[Measurement]]:
        """Fit these windows' regressions. The result measures them, once they are in `counted_rows`."""
        vocabulary = self._stored.encodings.vocabulary
        task = partial(measure_windows, vocabulary=vocabulary, fits=self._fits(parts))
        return partial(self._rows.each_window, self._measured_rows, vocabulary, task)

    def _fits(self, parts: Sequence[Part]) -> dict[int, WindowFit]:
        """By position in `parts`, for those whose span has other windows too."""
        spans = {k: span for k, part in enumerate(parts) if len(span := self._spans.get(part, range(0))) > 1}
        if not spans:
            return {}
        needed = sorted(set().union(*set(spans.values())))
        windows, vocabulary = [self._windows[k] for k in needed], self._stored.encodings.vocabulary
        self._rows.keep("counted_rows", self._stored.select(self._choose(windows)))
        task = partial(window_designs, vocabulary=vocabulary)
        designs = WindowDesigns.joined(list(self._rows.each_window(self._measured_rows, vocabulary, task)))
        position = {window: k for k, window in enumerate(windows)}
        return {
            k: designs.fit(position[parts[k]], range(bisect_left(needed, span.start), bisect_left(needed, span.stop)))
            for k, span in spans.items()
        }
