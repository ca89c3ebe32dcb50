"""The default tolerance of calibration for amounts: a share of the outcome's standard deviation in recent windows."""

from itertools import groupby
from typing import NamedTuple

import numpy as np

from fairmon.config import Monitor
from fairmon.engines.stored.parts import Part
from fairmon.metrics.arrays import Bools, Floats
from fairmon.metrics.tolerance import DEFAULT_SHARE_OF_DEVIATION
from fairmon.sql import query
from fairmon.store.private import Store

# Amounts grow with the years, so only the last quarter counts, or as long as it takes to hold this many rows.
_SPAN, _ENOUGH_ROWS = np.timedelta64(91, "D"), 5000
# The most varied windows may hold a freak amount. The first √n of n count as at most this many times the next.
_MOST_VARIED = 3.0
# Scores have changed their unit when their size, over this many windows and rows, is this many times another.
_UNIT_WINDOWS, _UNIT_ROWS, _OTHER_UNIT = 3, 100, 3.0
# Once this many labels are in, it grows to at most this many times its median in the last year.
_FIRM_ROWS, _MOST_GROWTH, _YEAR = 2000, 1.5, np.timedelta64(365, "D")
# After this many windows, the tolerance is set once a day.
_FIRST_WINDOWS = 48


class _Amounts(NamedTuple):
    """For each window."""

    rows: Floats
    weight: Floats
    mean: Floats
    deviation: Floats


class _Limiter:
    """One group's inflated amounts must not widen everyone's tolerance, which would end other groups' incidents.

    So the tolerance can grow far only with the scores of every group, as it does after a change of unit.
    """

    def __init__(self, starts: np.ndarray, rows: Floats, least_size: Floats) -> None:
        self._starts, self._rows, self._least_size = starts, rows, least_size
        self._tolerances, self._sizes = np.full((2, len(starts)), np.nan)

    def limit(self, tolerance: float, window: int, *, is_firm: bool) -> float:
        """Later windows are held to the result if it `is_firm`."""
        if not len(known := np.flatnonzero(self._least_size[: window + 1] > 0)):
            return tolerance
        size = _size_at_start(known[::-1], self._rows, self._least_size)
        is_alike = (self._sizes < _OTHER_UNIT * size) & (size < _OTHER_UNIT * self._sizes)
        if (earlier := is_alike & (self._starts > self._starts[window] - _YEAR)).any():
            growth = max(size / np.median(self._sizes[earlier]), 1)
            tolerance = min(tolerance, float(_MOST_GROWTH * growth * np.median(self._tolerances[earlier])))
        if is_firm:
            self._tolerances[window], self._sizes[window] = tolerance, size
        return tolerance


def amount_tolerances(store: Store, monitor: Monitor) -> dict[Part, tuple[float, float]]:
    """For each stored window: the tolerance that it and earlier ones give, and the one that it was judged by."""
    history, stated = store.tuples(query("amount_history")), monitor.tolerances.get("calibration")
    if stated is not None or not history:
        return {Part(row[1], row[0]): (stated or 0.0, row[2]) for row in history}
    starts, (is_settled, least_size, *sums) = (
        np.array([row[1] for row in history], "M8[us]"),
        np.array([row[3:] for row in history], float).T,
    )
    labels, scores = _Amounts(*sums[:4]), _Amounts(*sums[4:])
    # Until labels are in, those that have come stand in, and until any have, the scores do.
    choices = [
        (labels, (labels.weight > 0) & (is_settled == 1)),
        (labels, labels.weight > 0),
        (scores, scores.weight > 0),
    ]
    found, tolerance, day, stop = dict[Part, tuple[float, float]](), 0.0, None, 0
    limiter, n_settled = _Limiter(starts, scores.rows, least_size), np.cumsum(labels.rows * (is_settled == 1))
    for start, rows in groupby(history, lambda row: row[1]):
        stop += len(of_window := list(rows))
        if stop <= _FIRST_WINDOWS or start.date() != day:
            deviations = (_deviation(amounts, scores, starts[:stop], usable[:stop]) for amounts, usable in choices)
            settled = next(deviations)
            deviation, day = settled or next(filter(None, deviations), 0.0), start.date()
            is_firm = settled > 0 and n_settled[stop - 1] >= _FIRM_ROWS
            tolerance = limiter.limit(DEFAULT_SHARE_OF_DEVIATION * deviation, stop - 1, is_firm=is_firm)
        found |= {Part(start, row[0]): (tolerance, row[2]) for row in of_window}
    return found


def _deviation(amounts: _Amounts, scores: _Amounts, starts: np.ndarray, usable: Bools) -> float:
    """Over the latest of the `usable` windows. It is 0 if there are none."""
    if not len(chosen := np.flatnonzero(usable)):
        return 0.0
    is_needed = np.cumsum(amounts.rows[chosen][::-1])[::-1] - amounts.rows[chosen] < _ENOUGH_ROWS
    chosen = _in_latest_unit(chosen[is_needed | (starts[chosen] > starts[chosen[-1]] - _SPAN)], scores, len(starts))
    if not len(chosen):
        return 0.0
    weight, mean = amounts.weight[chosen], amounts.mean[chosen]
    within, middle = amounts.deviation[chosen] ** 2, np.sort(mean)[(len(mean) - 1) // 2]
    squares = within + (mean - middle) ** 2
    varied = np.sort(squares[squares > 0])
    n_doubted = min(round(len(varied) ** 0.5), len(varied) // 2)
    most = _MOST_VARIED * varied[-1 - n_doubted] if len(varied) else np.inf
    kept = np.sqrt(np.divide(most, squares, out=np.ones(len(squares)), where=squares > most))
    moved = kept * (mean - middle)
    return float(np.sqrt(weight @ (kept**2 * within + (moved - weight @ moved / weight.sum()) ** 2) / weight.sum()))


def _in_latest_unit(chosen: np.ndarray, scores: _Amounts, stop: int) -> np.ndarray:
    """Without the windows from before a change of unit."""
    known = chosen[0] + np.flatnonzero(scores.weight[chosen[0] : stop] > 0)
    size = np.hypot(scores.mean, scores.deviation)
    first, last = (_size_at_start(windows, scores.rows, size) for windows in (known, known[::-1]))
    if max(first, last) <= _OTHER_UNIT * min(first, last):
        return chosen
    return np.asarray(chosen[(size[chosen] > np.sqrt(first * last)) == (last > first)])


def _size_at_start(windows: np.ndarray, rows: Floats, size: Floats) -> float:
    n = max(int(np.searchsorted(np.cumsum(rows[windows]), _UNIT_ROWS)) + 1, _UNIT_WINDOWS)
    return float(np.median(size[windows[:n]]))
