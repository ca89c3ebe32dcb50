"""prediction_shift in a monitor with estimated groups. It watches the other groups alone.

Each cell learns a baseline and a weekly pattern of its own, which signed weights are far too noisy for.
"""

from dataclasses import replace

import numpy as np

from fairmon.auditing.pooling.estimated import siblings_in
from fairmon.auditing.pooling.reading import with_estimate_list
from fairmon.config import Monitor
from fairmon.incidents.drift.block import WindowBlock
from fairmon.incidents.drift.cusum import WindowStatistics
from fairmon.incidents.drift.shift import ShiftSignal
from fairmon.incidents.drift.signal import ratio
from fairmon.metrics.arrays import Bools, Floats, sum_by
from fairmon.metrics.groups import Groups
from fairmon.metrics.membership.estimate_sums import EstimateSums


class ShiftOfOrdinaryGroups(ShiftSignal):
    def __init__(self, monitor: Monitor, tolerance: float, groups: Groups) -> None:
        super().__init__(monitor, tolerance)
        self.lists, siblings = with_estimate_list(monitor, self.lists), siblings_in(groups, monitor)
        self._is_ordinary, cell_of = ~siblings.is_estimated, np.empty(len(groups), np.int64)
        cell_of[groups.cells] = np.arange(len(groups.cells))
        # The first category is stored wherever there are rows.
        self._gathering_cell = cell_of[siblings.of_group[groups.cells, 0]]

    def of_cells(self, block: WindowBlock) -> WindowBlock:
        """One cell takes its siblings' sums, which makes them those of whole rows again."""
        into = self._gathering_cell
        totals = block.totals.map(lambda values: sum_by(into, values, len(into)) if values.size else values)
        assert totals.estimate_sums is not None
        rows = totals.state_rows.round()
        squares = EstimateSums(totals.estimate_sums).products.sum(axis=-1).clip(0) * (rows > 0)
        scores = totals.score_sums.copy()
        scores[..., 1:] *= ratio(squares.sum(axis=-1), totals.state_squares.sum(axis=-1))[..., None]
        whole = replace(
            totals,
            state_rows=rows,
            state_weight=totals.state_weight.clip(0) * (rows > 0),
            state_squares=squares,
            score_sums=scores,
            bin_all_weight=totals.bin_all_weight.clip(0),
            estimate_sums=None,
        )
        return replace(block, totals=whole)

    def features(self, block: WindowBlock) -> Floats:
        """Among stored groups, the estimated ones have none."""
        sums = block.totals.estimate_sums
        return super().features(block) * (1 if sums is None else ~sums.any(axis=-1, keepdims=True))

    def statistics(self, now: Floats, running: Floats, block: WindowBlock) -> WindowStatistics:
        found = vars(super().statistics(now, running, block))
        return WindowStatistics(**{name: values * self._is_ordinary[:, None, None] for name, values in found.items()})

    def lacks_baseline(self, running: Floats) -> Bools:
        return super().lacks_baseline(running) & self._is_ordinary
