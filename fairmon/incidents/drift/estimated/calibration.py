"""Calibration where some groups are estimated.

Each group's sums are restated as those of ordinary rows with the same residuals, and with as much noise in each bin.
"""

import numpy as np

from fairmon.auditing.pooling.estimated import siblings_in
from fairmon.auditing.pooling.reading import with_estimate_list
from fairmon.config import Monitor
from fairmon.incidents.drift.block import EVERYONE, WindowBlock
from fairmon.incidents.drift.calibration import (
    BIN_POSITIVE,
    BIN_SCORE,
    BIN_WEIGHT,
    ERROR_SQUARES,
    ERRORS,
    INFLATED,
    POSITIVE_SQUARES,
    ROWS,
    SQUARES,
    WEIGHT,
    CalibrationSignal,
)
from fairmon.incidents.drift.cusum import WindowStatistics
from fairmon.incidents.drift.estimated.places import only_with_places
from fairmon.incidents.drift.signal import ratio
from fairmon.metrics.arrays import Bools, Floats
from fairmon.metrics.groups import Groups
from fairmon.metrics.means import FN, LABELLED, TP
from fairmon.metrics.membership.estimate_sums import EstimateSums
from fairmon.metrics.membership.limits import FEWEST_EFFECTIVE, MOST_UNSEEN
from fairmon.metrics.totals import BIN_EDGES, BINS

_N_PLAIN = CalibrationSignal.n_running
# The sums of a cell's products with all its siblings add up to an ordinary group's squares.
_PRODUCTS, _POSITIVE_PRODUCTS, _UNSEEN = range(_N_PLAIN, _N_PLAIN + 3)
_BIN_SQUARES = slice(_UNSEEN + 1, _UNSEEN + 1 + BINS)
_LOWER_EDGES = np.concatenate([[0], BIN_EDGES[:-1]])


class EstimatedCalibrationSignal(CalibrationSignal):
    n_running = _BIN_SQUARES.stop

    def __init__(self, check: str, monitor: Monitor, groups: Groups) -> None:
        super().__init__(check, monitor)
        self.lists = with_estimate_list(monitor, self.lists)
        self._is_estimated = siblings_in(groups, monitor).is_estimated
        self.is_weighted = False  # A signed weight is large for good reason, and is never scaled down.

    def features(self, block: WindowBlock) -> Floats:
        totals = block.totals
        assert totals.estimate_sums is not None
        sums = EstimateSums(totals.estimate_sums)
        products = [sums.products[..., states, :].sum(axis=(-2, -1)) for states in (LABELLED, [FN, TP])]
        unseen = totals.n_labelled * ratio(sums.unseen_rows, totals.n_rows)
        return np.concatenate(
            [super().features(block), np.stack([*products, unseen], axis=2), sums.bin_squares], axis=2
        )

    def volume(self, running: Floats) -> Floats:
        """Expected rows, since a signed weight can be below 0."""
        return running[..., ROWS]

    def statistics(self, now: Floats, running: Floats, block: WindowBlock) -> WindowStatistics:
        if len(now) == 1:  # One group's own stored totals, for an incident's figures.
            return super().statistics(now, running, block)
        found = super().statistics(self._restated(now, running[:, 1:]), self._restated(running, running), block)
        return only_with_places(found, self._is_estimated, block)

    def _narrowness(self, recent: Floats, block: WindowBlock) -> Floats:
        return super()._narrowness(self._restated(recent, recent), block)

    def _restated(self, sums: Floats, recent: Floats) -> Floats:
        everyone = recent[EVERYONE]
        score = ratio(everyone[:, BIN_SCORE], everyone[:, BIN_WEIGHT]).clip(_LOWER_EDGES, BIN_EDGES)
        is_estimated = self._is_estimated[:, None, None]
        found = np.where(is_estimated, _estimated(sums, recent, score), _ordinary(sums, score))
        residuals = sums[..., BIN_POSITIVE] - sums[..., BIN_SCORE]
        found[..., BIN_SCORE] = found[..., BIN_WEIGHT] * score
        found[..., BIN_POSITIVE] = found[..., BIN_SCORE] + residuals
        weight, is_seen = recent[..., WEIGHT].clip(0), _is_seen(sums) & _is_seen(recent)
        is_told = is_seen & (ratio(weight**2, recent[..., SQUARES]) >= FEWEST_EFFECTIVE)
        return np.asarray(found * (is_told[..., None] | ~is_estimated))


def _is_seen(sums: Floats) -> Bools:
    return np.asarray(sums[..., _UNSEEN] <= MOST_UNSEEN * sums[..., ROWS])


def _ordinary(sums: Floats, score: Floats) -> Floats:
    found, squares = sums[..., :_N_PLAIN].copy(), sums[..., _PRODUCTS].clip(0)
    weight, positive = sums[..., BIN_WEIGHT].clip(0), sums[..., BIN_POSITIVE].clip(0)
    found[..., WEIGHT], found[..., BIN_WEIGHT] = sums[..., WEIGHT].clip(0), weight
    found[..., SQUARES], found[..., POSITIVE_SQUARES] = squares, sums[..., _POSITIVE_PRODUCTS].clip(0)
    found[..., ERRORS] = (positive * (1 - 2 * score) + weight * score**2).sum(axis=-1)
    found[..., ERROR_SQUARES] *= ratio(squares, sums[..., SQUARES])
    return found


def _estimated(sums: Floats, recent: Floats, score: Floats) -> Floats:
    """Its weight is what so many rows usually have. Its noise lies where its squared weights do, in anyone's rows."""
    found, recent_weight = sums[..., :_N_PLAIN].copy(), recent[..., WEIGHT].clip(0)
    weight = sums[..., ROWS] * ratio(recent_weight, recent[..., ROWS])
    per_row = ratio(recent[..., SQUARES], recent_weight)
    in_bins = ratio(sums[..., _BIN_SQUARES], per_row[..., None])
    positives = (in_bins * score + sums[..., BIN_POSITIVE] - sums[..., BIN_SCORE]).sum(axis=-1)
    found[..., WEIGHT], found[..., BIN_WEIGHT] = weight, in_bins
    found[..., SQUARES], found[..., POSITIVE_SQUARES] = weight * per_row, positives * per_row
    found[..., ERRORS] = (in_bins * score * (1 - score)).sum(axis=-1)
    found[..., INFLATED] = weight * ratio(recent[..., INFLATED], recent_weight).clip(1)
    return found
