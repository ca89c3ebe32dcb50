"""What a signal makes of some windows."""

from dataclasses import dataclass

import numpy as np

from fairmon.incidents.drift.block import Membership, WindowBlock
from fairmon.incidents.drift.cusum import WindowStatistics
from fairmon.incidents.drift.signal import Signal
from fairmon.metrics.arrays import Floats


@dataclass(frozen=True)
class Observations:
    """Arrays are each cell's or each group's, by window. Running sums have one window more, in front."""

    block: WindowBlock
    cell_features: Floats
    cell_running: Floats
    cell_volume: Floats  # its recent weight
    features: Floats
    running: Floats
    statistics: WindowStatistics
    thresholds: Floats  # window x size x tier x group

    @classmethod
    def of(
        cls, signal: Signal, membership: Membership, block: WindowBlock, cell_features: Floats, cell_running: Floats
    ) -> "Observations":
        features, running = membership.total(cell_features), membership.total(cell_running)
        statistics, volume = signal.statistics(features, running, block), signal.volume(cell_running[:, 1:])
        thresholds = signal.thresholds(statistics, running[:, 1:], block)
        return cls(block, cell_features, cell_running, volume, features, running, statistics, thresholds)

    def at(self, window: int) -> "Observations":
        one, around = np.s_[:, window : window + 1], np.s_[:, window : window + 2]
        return Observations(
            block=self.block.part(window, window + 1),
            cell_features=self.cell_features[one],
            cell_running=self.cell_running[around],
            cell_volume=self.cell_volume[one],
            features=self.features[one],
            running=self.running[around],
            statistics=self.statistics.take(one),
            thresholds=self.thresholds[window : window + 1],
        )
